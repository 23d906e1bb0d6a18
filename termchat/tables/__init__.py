"""Loads CSV files and sheets into SQLite, and runs queries on them. Nothing here calls a model."""
