"""What termchat needs from the operating system."""
