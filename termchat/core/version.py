"""The one place that holds termchat's version."""

VERSION = "0.2.0"
