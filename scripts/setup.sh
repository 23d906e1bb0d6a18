#!/bin/sh
# Makes a virtual environment, naming whatever is missing, and installs termchat into it.
# Usage: setup.sh PYTHON VENV REQUIREMENT
set -eu
python=$1 venv=$2 requirement=$3

missing() {
    echo "termchat needs $1" >&2
    exit 1
}

if [ ! -x "$venv/bin/pip" ]; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        missing "Python 3.11 or later, and $python is not that. Try: make run PYTHON=python3.12"
    "$python" -m venv "$venv" >/dev/null ||
        missing "Python's venv module. On Debian or Ubuntu: apt install python3-venv"
fi

exec "$venv/bin/python" -m scripts.install "$venv" "$requirement"
