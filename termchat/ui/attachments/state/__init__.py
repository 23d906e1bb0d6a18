"""The files behind the attach panel and its dialogs."""
