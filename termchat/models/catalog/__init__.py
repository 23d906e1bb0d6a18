"""The models on this machine, in termchat's folder and in other programs'."""
