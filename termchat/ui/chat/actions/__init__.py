"""The actions on messages, and on the screen itself."""
