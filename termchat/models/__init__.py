"""Model files, from finding them to fetching them."""
