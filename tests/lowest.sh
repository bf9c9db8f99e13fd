#!/bin/sh
# Runs a short suite on the lowest version of each dependency that pyproject.toml allows. It leaves out tfx-bsl,
# which would raise TensorFlow's, and whose own lowest version is the locked one. So pandas is absent too.
set -eu
cd "$(dirname "$0")/.."
uv="$PWD/.venv/bin/uv"
home="$PWD/.venv/lowest"

pins="$(.venv/bin/python - <<'PYTHON'
import re, tomllib

project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
locked = open("requirements.lock").read()
chosen = ("gcs", "s3", "rasters", "dicom", "nifti", "heic", "audio", "video", "download")
for line in (*project["dependencies"], *(line for extra in chosen for line in extras[extra])):
    name, version = re.match(r"([\w-]+)(?:>=([\d.]+))?", line).groups()
    if name == "tfx-bsl":
        assert f"tfx-bsl=={version}." in locked, "no test would have tfx-bsl's lowest version"
    else:
        print(f"{name}=={version}" if version else name)
PYTHON
)"
"$uv" venv --quiet --allow-existing --python .venv/bin/python "$home"
# shellcheck disable=SC2086
"$uv" pip install --quiet --python "$home/bin/python" $pins pillow-heif pytest

# The checkout's own editable install, with the kernels that are built already.
site='import site; print(site.getsitepackages()[0])'
cp -R "$(.venv/bin/python -c "$site")"/*tfshard* "$("$home/bin/python" -c "$site")"

"$home/bin/python" -m pytest --quiet "$@" \
  tests/formats tests/pipelines/test_cluster.py \
  tests/pipelines/test_runner.py::test_the_documented_flink_options_are_accepted \
  tests/pipelines/test_buckets.py::test_nights_publish_roll_back_and_survive_a_lost_answer \
  tests/core/records/test_storable.py tests/core/records/test_blocks.py \
  tests/core/records/test_arrow_types.py::test_a_table_of_every_type_converts \
  tests/core/media/image/test_image_file.py tests/core/steps/image/test_crop_circle.py \
  tests/core/sources/tables/test_formats.py tests/core/sources/tables/test_json_rows.py \
  tests/core/sources/annotations/test_coco.py tests/core/sources/annotations/test_yolo.py \
  tests/core/sources/media tests/core/sources/test_downloads.py \
  tests/core/sources/images/test_cells.py tests/core/storage/buckets/test_writing.py \
  tests/app/test_training.py tests/app/loading/test_augmenting.py \
  tests/pipelines/test_convert.py::test_a_terminal_gets_a_progress_bar
