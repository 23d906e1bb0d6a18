"""The open conversations, and what the screen shows of them."""
