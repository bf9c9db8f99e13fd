#!/bin/sh
# Installs tfshard-slim as a user would, on the newest Python and with the newest dependencies, and tests it with
# PyTorch and Grain. It then adds TensorFlow and the extras, and tests the decoders, whose libraries are newer there
# than on Python 3.11. With the argument `all`, it runs all the quick tests instead.
# PyTorch comes from conda-forge, because PyPI's build for Linux brings gigabytes of CUDA.
set -eu
cd "$(dirname "$0")/.."
home="$PWD/.venv/newest"
install() { .venv/bin/uv pip install --quiet --python "$home/bin/python" "$@"; }

rm -rf "$home"
micromamba create --yes --quiet --prefix "$home" --channel conda-forge python=3.14 pytorch-cpu
install ./slim grain pytest
"$home/bin/python" -m pytest --quiet tests/slim

install --all-extras --requirement pyproject.toml
if [ "${1:-}" = all ]; then
  set -- --numprocesses auto --maxprocesses 4 --dist loadfile
else
  set -- tests/core/sources/media
fi
"$home/bin/python" -m pytest --quiet -m "not slow and not exhaustive" "$@"
