#!/bin/sh
# Installs tfshard-slim as a user would, on the newest Python and with the newest dependencies, and tests it with
# PyTorch and Grain. With the argument `all`, it then adds TensorFlow and runs the quick tests there.
# PyTorch comes from conda-forge, because PyPI's build for Linux brings gigabytes of CUDA.
set -eu
cd "$(dirname "$0")/.."
home="$PWD/.venv/newest"
install() { .venv/bin/uv pip install --quiet --python "$home/bin/python" "$@"; }

rm -rf "$home"
micromamba create --yes --quiet --prefix "$home" --channel conda-forge python=3.14 pytorch-cpu
install ./slim grain pytest
"$home/bin/python" -m pytest --quiet tests/slim

if [ "${1:-}" = all ]; then
  install --all-extras --requirement pyproject.toml
  "$home/bin/python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --quiet -m "not slow"
fi
