"""The Textual app, by feature. Each has its `state`, its widgets and its `actions`."""
