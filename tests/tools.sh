#!/usr/bin/env bash
# Installs into target/tools what `ptykeep tmux` is judged by: tmux 3.6a from conda-forge, and libtmux. Also asciinema and Python's linters. It needs micromamba and python3.
set -euo pipefail
cd "$(dirname "$0")/.."
tools="$PWD/target/tools"

command -v micromamba > /dev/null || { echo "tests/tools.sh needs micromamba on PATH" >&2; exit 1; }
[ -x "$tools/tmux/bin/tmux" ] || micromamba create --quiet --yes --prefix "$tools/tmux" --channel conda-forge tmux=3.6a
[ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
"$tools/python/bin/pip" install --quiet asciinema==2.4.0 libtmux==0.62.0 mypy==1.18.2 ruff==0.14.10
