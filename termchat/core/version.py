"""The one place that holds termchat's version."""

VERSION = "0.1.0"
