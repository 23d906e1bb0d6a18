"""Small widgets. Each shows state and reports intent."""
