"""`python -m scripts.install VENV REQUIREMENT`: llama.cpp first, then termchat."""

import sys
from pathlib import Path

from scripts.install import llama
from scripts.install.environment import Environment
from scripts.install.hardware import this_machine


def main(folder: str, requirement: str) -> None:
    environment = Environment(Path(folder))
    try:
        llama.install(environment, this_machine())
        install = ("install", *llama.CONSTRAINTS, "--editable", requirement)
        if not environment.pip("Installing termchat", *install):
            sys.exit(environment.failure("termchat could not be installed"))
    except KeyboardInterrupt:
        sys.exit("\nStopped. Run make again to finish installing.")


if __name__ == "__main__":
    main(*sys.argv[1:])
