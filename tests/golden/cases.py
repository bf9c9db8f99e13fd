"""The jobs whose results are pinned, and how a result is put down. They use public names only."""

import hashlib
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import tfshard
from tests.golden import sources

EXPECTED = Path(__file__).with_name("expected.json")
ROOTS = Path(__file__).with_name("roots")

SPLIT = {"split": {"train": 0.5, "validation": 0.3, "test": 0.2}}
# Shares that are not in name order, for sources that have a test split of their own.
TUNE = {"split": {"tune": 0.4, "train": 0.6}}
STRATIFY = {"stratify": True}
FOLDS = {"folds": 3, "seed": 7}
LIMIT = {"limit": 31}
KIND = {"label": "kind"}
BY_NAME = {"group_by": r"^(\d+)_"}
BY_PATIENT = {"group_by": "patient"}
PATIENT_KEY = {"key": "patient"}
XYXY = {"box_format": "xyxy"}

# A job costs a third of a second however small it is, so one source of each family gets the options one by one,
# and the others get them together. The sources in NIGHTLY get their plain split there.
CONVERTED = {
    sources.class_folders: [
        SPLIT | STRATIFY,
        SPLIT | BY_NAME | FOLDS,
        SPLIT | LIMIT | {"group_by": "^(.*/..)"},
    ],
    sources.split_folders: [TUNE | FOLDS, TUNE | STRATIFY | LIMIT],
    sources.flat_folder: [SPLIT | LIMIT],
    sources.named_splits: [SPLIT],
    sources.masks: [SPLIT | FOLDS | LIMIT],
    sources.zip_file: [SPLIT | STRATIFY | FOLDS],
    sources.tar_file: [SPLIT | LIMIT],
    sources.csv_list_with_gap: [
        SPLIT,
        SPLIT | BY_PATIENT | FOLDS,
        SPLIT | BY_NAME | LIMIT,
        SPLIT | {"key": "dose"},
        SPLIT | STRATIFY,
        SPLIT | STRATIFY | PATIENT_KEY,
    ],
    sources.jsonl_list: [TUNE | {"split_column": "part"}, SPLIT | PATIENT_KEY | FOLDS | LIMIT],
    sources.hugging_face: [SPLIT, SPLIT | STRATIFY | FOLDS | LIMIT],
    sources.npz: [TUNE | FOLDS | LIMIT],
    sources.arrays: [SPLIT, SPLIT | STRATIFY | FOLDS],
    sources.image_dicts: [SPLIT],
    sources.image_generator: [SPLIT | LIMIT, SPLIT | STRATIFY | PATIENT_KEY],
    sources.coco: [SPLIT | STRATIFY, SPLIT | BY_NAME | FOLDS | LIMIT],
    sources.coco_splits: [TUNE],
    sources.voc: [TUNE | STRATIFY | FOLDS | LIMIT],
    sources.yolo: [BY_NAME | FOLDS | LIMIT],
    sources.box_csv: [SPLIT | BY_PATIENT | FOLDS | LIMIT],
    sources.box_dicts: [XYXY | SPLIT, XYXY | SPLIT | PATIENT_KEY, XYXY | SPLIT | STRATIFY | PATIENT_KEY],
    sources.csv: [
        KIND | SPLIT,
        KIND | SPLIT | {"key": "fare"},
        KIND | SPLIT | FOLDS | {"group_by": "driver"},
        KIND | SPLIT | STRATIFY,
        KIND | SPLIT | STRATIFY | {"key": "driver"},
    ],
    sources.csv_folder: [KIND | SPLIT | STRATIFY | FOLDS | LIMIT],
    sources.tsv: [SPLIT | FOLDS | LIMIT],
    sources.jsonl: [KIND | SPLIT, SPLIT | {"key": "release"}, KIND | FOLDS | STRATIFY | {"key": "release"}],
    sources.json_array: [KIND | SPLIT | LIMIT],
    sources.parquet: [KIND | SPLIT | LIMIT, KIND | SPLIT | STRATIFY | FOLDS | {"key": "zone"}],
    sources.arrow: [SPLIT | FOLDS],
    sources.text: [SPLIT | FOLDS | LIMIT],
    sources.libsvm: [SPLIT, SPLIT | FOLDS | {"group_by": "qid"}],
    sources.data_frame: [KIND | SPLIT],
    sources.row_generator: [KIND | SPLIT | LIMIT, KIND | FOLDS | {"group_by": "zone"}],
    sources.tfrecords: [PATIENT_KEY | FOLDS],
}
RESHARDED = {
    sources.tfrecords: [SPLIT | FOLDS, SPLIT | BY_PATIENT],
    sources.image_dataset: [SPLIT, BY_NAME | FOLDS],
}
NIGHTLY = {
    sources.class_folders: SPLIT,
    sources.masks: SPLIT,
    sources.zip_file: SPLIT,
    sources.csv_list: SPLIT | BY_PATIENT,
    sources.coco: SPLIT,
    sources.voc: TUNE,
    sources.yolo: TUNE,
    sources.box_csv: SPLIT,
    sources.csv_folder: KIND | SPLIT,
    sources.tfrecords: SPLIT,
}

JOBS = {
    "-".join([job, build.__name__, *options]): (job, build, options)
    for job, table in (("convert", CONVERTED), ("reshard", RESHARDED))
    for build, choices in table.items()
    for options in choices
}
assert len(JOBS) == sum(map(len, [*CONVERTED.values(), *RESHARDED.values()])), "two jobs have one name"
NIGHTS = {build.__name__: (build, options) for build, options in NIGHTLY.items()}


def run_job(name, folder):
    job, build, options = JOBS[name]
    (folder / "source").mkdir()
    source = build(folder / "source", sources.samples(48))
    if build is sources.box_dicts:
        options = options | {"root": str(folder / "source")}
    getattr(tfshard, job)(source, folder / "out", workers=1, **options)
    return contents(folder / "out")


def run_night(name, folder, edited=False):
    """Writes the source afresh, runs a night into `folder / "root"`, and gives what it reports and holds."""
    build, options = NIGHTS[name]
    samples = sources.samples(20)
    if edited:
        # Four go, which is one whole file of rows. One gets new content and one a new label. Two arrive, and
        # one of those has a new class that is first in name order.
        samples[5] = replace(samples[5], revision=1)
        samples[9] = replace(samples[9], class_id=2)
        samples = [*samples[4:12], sources.Sample(100, 3), sources.Sample(101, 0), *samples[12:]]
    shutil.rmtree(folder / "source", ignore_errors=True)
    source = build(folder / "source", samples).relative_to(folder)
    lines = []
    for key, value in {"source": source.as_posix(), "output": "root", "shards": 1, **options}.items():
        lines.append(f"{key} = {json.dumps(value, separators=(', ', ' = '))}\n")
    (folder / "nightly.toml").write_text("".join(lines))
    line = tfshard.nightly(folder / "nightly.toml", workers=1)
    reported = {
        key: line.get(key) for key in ("status", "rebuilt", "added", "changed", "removed", "unchanged")
    }
    return reported | contents(folder / "root")


def contents(folder):
    data = tfshard.open(folder)
    manifest = json.loads(Path(data.path, "manifest.json").read_text())
    found = {key: manifest.get(key) for key in ("label", "classes", "class_ids")}
    found["inputs"] = [manifest["inputs"][key] for key in ("read", "converted", "rejected", "filtered")]
    found["features"] = " ".join(sorted(manifest["features"]))
    found["splits"] = {split: " ".join(sorted(map(digest, data[split]))) for split in sorted(data)}
    return found


def digest(record):
    values = []
    for name, value in sorted(record.items()):
        if name == "image/segmentation/class/encoded":
            # A mask may be encoded anew, and then its bytes depend on the PNG library.
            value = np.asarray(Image.open(io.BytesIO(value)))
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if value is not None:
            values.append((name, value))
    return hashlib.blake2b(ascii(values).encode(), digest_size=3).hexdigest()
