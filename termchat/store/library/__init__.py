"""The folder of saved conversations, which can be listed, searched and cleared out."""
