"""Model files: what they hold, where they are, what memory they need, and how to get them."""
