#!/bin/sh
# Builds the wheels from a clone, and uses them outside the checkout with no compiler.
set -eu
checkout="$(cd "$(dirname "$0")/.." && pwd)"
python="$checkout/.venv/bin/python"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" clone
(cd clone && "$python" -m tools.wheels ../dist 2> ../wheels.log) || { cat wheels.log; exit 1; }
export CC=no-such-compiler PIP_DISABLE_PIP_VERSION_CHECK=1

# The whole package. Its dependencies are borrowed from the checkout's environment, and pip still checks their versions.
"$python" -m venv whole
site='import site; print(site.getsitepackages()[0])'
whole/bin/pip install --quiet --no-deps --no-index dist/tfshard-*-abi3-manylinux*.whl
"$python" -c "$site" > "$(whole/bin/python -c "$site")/borrowed.pth"
whole/bin/pip install --quiet --no-index --dry-run dist/tfshard-*.whl
whole/bin/python -c 'import sys, tfshard.core.records._encoder as kernel; assert kernel.__file__.startswith(sys.prefix)'
whole/bin/python "$checkout/docs/examples/demo.py" demo > /dev/null
echo "the wheel works outside the checkout"

if "$python" -m pip wheel --no-deps --no-build-isolation --no-index ./clone > source.log 2>&1; then exit 1; fi
grep -q "apt install build-essential" source.log || { cat source.log; exit 1; }
echo "a source build with no compiler says what to install"

"$python" -m venv slim
"$python" -m uv pip install --quiet --python slim/bin/python tensorflow==2.19.0
slim/bin/pip freeze | sort > before
slim/bin/pip list --format=freeze \
  | slim/bin/pip install --quiet --no-compile --constraint /dev/stdin dist/tfshard_slim-*-abi3-manylinux*.whl
slim/bin/pip freeze | sort | comm -23 before - > changed
if [ -s changed ]; then echo "tfshard-slim has replaced:" && cat changed && exit 1; fi
slim/bin/pip check
slim/bin/tfshard convert demo/photos slim-data --resize 32 > /dev/null
slim/bin/python -c '
import tensorflow as tf, tfshard
images, _ = next(iter(tfshard.open("slim-data")["train"].load(120, supervised=True, augment=True)))
assert (tf.__version__, images.shape) == ("2.19.0", (120, 32, 32, 3))' 2> load.log || { cat load.log; exit 1; }
echo "tfshard-slim works beside TensorFlow 2.19, and has changed no package"
