"""The Python API. `termchat` itself exports its public names."""
