"""Plain data and pure functions: no I/O."""
