"""What `make` runs to fill its virtual environment. It can use the standard library only."""
