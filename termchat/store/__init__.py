"""What termchat keeps on disk for the user."""
