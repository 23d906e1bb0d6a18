#!/bin/sh
# Installs termchat into a virtual environment, naming whatever is missing.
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

if ! "$venv/bin/python" -c 'import llama_cpp' 2>/dev/null; then
    command -v "${CXX:-c++}" >/dev/null ||
        missing "a C++ compiler. Debian or Ubuntu: apt install build-essential. macOS: xcode-select --install"
    echo "The first build of llama-cpp-python takes some minutes: it is compiled for this machine."
fi

# With this set, llama.cpp builds without the CPU's vector instructions, and runs far slower.
unset SOURCE_DATE_EPOCH
"$venv/bin/pip" install --quiet --constraint constraints.txt --editable "$requirement"
