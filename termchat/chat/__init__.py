"""The controller: every decision behind the app, `run` and `serve`."""
