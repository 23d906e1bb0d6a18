"""`python -m termchat`."""

from termchat.cli.main import main

main()
