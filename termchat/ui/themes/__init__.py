"""The app's colours."""
