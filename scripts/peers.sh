#!/bin/sh
# Installs the programs that some tests and benchmarks run beside termchat. Needs micromamba.
# Each gets its own prefix: in a shared one, Ollama's runner crashes.
set -eu
peers=${TERMCHAT_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/termchat-peers}

for package in ollama llama.cpp; do
    [ -d "$peers/$package/bin" ] ||
        micromamba create --yes --quiet --prefix "$peers/$package" --channel conda-forge "$package=*=cpu*"
done
if [ "${1:-}" = --with-oterm ] && [ ! -x "$peers/oterm/bin/oterm" ]; then
    python3 -m venv "$peers/oterm"
    "$peers/oterm/bin/pip" install --quiet oterm
fi
if [ "${1:-}" = --with-agents ] && [ ! -x "$peers/agents/bin/opencode" ]; then
    npm install --global --silent --prefix "$peers/agents" @openai/codex opencode-ai
fi
