"""One small source of every registered format, for the tests that all formats must pass."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests import media, tool_exports
from tests.golden import sources
from tfshard.core.sources import registry

BY_NAME = {"group_by": r"^(\d+)_"}
BY_ZONE = {"group_by": "zone", "label": "kind"}


@dataclass(frozen=True)
class Example:
    """`grouping` are options that keep a patient together, and `patient` names the feature that shows which.

    `options` are needed for a format that is never detected.
    """

    build: Callable
    grouping: dict = field(default_factory=dict)
    patient: str | None = "image/filename"
    options: dict = field(default_factory=dict)

    def source(self, folder, samples=None):
        folder.mkdir(exist_ok=True)
        return self.build(folder, samples or sources.samples(36))

    def patient_of(self, record):
        value = record[self.patient]
        return (
            int(value.rpartition("/")[2].partition("_")[0])
            if self.patient == "image/filename"
            else int(value)
        )


def _without_split_lists(folder, samples):
    return {"train": sources.voc(folder, samples)}


def _yolo_in_one_split(folder, samples):
    return {"train": sources.yolo(folder, samples)}


EXAMPLES = {
    "images": Example(sources.class_folders, BY_NAME),
    "image-table": Example(sources.jsonl_list, {"group_by": "patient"}),
    "arrays": Example(sources.npz, patient=None),
    "coco": Example(sources.coco, BY_NAME),
    "voc": Example(_without_split_lists, BY_NAME),
    "yolo": Example(_yolo_in_one_split, BY_NAME),
    "boxes": Example(sources.box_csv, {"group_by": "patient"}),
    "labelme": Example(tool_exports.labelme, BY_NAME),
    "cvat": Example(tool_exports.cvat, BY_NAME),
    "label-studio": Example(tool_exports.label_studio, BY_NAME),
    "vott": Example(tool_exports.vott, BY_NAME),
    "dicom": Example(media.dicom_folders, BY_NAME),
    "nifti": Example(media.nifti_folders, BY_NAME),
    "audio": Example(media.audio_folders, BY_NAME),
    "video": Example(media.video_folders, BY_NAME),
    "frames": Example(media.frame_folders, BY_NAME, options={"format": "frames"}),
    "csv": Example(sources.csv_folder, BY_ZONE, "zone"),
    "tsv": Example(sources.tsv, BY_ZONE, "zone"),
    "jsonl": Example(sources.jsonl, BY_ZONE, "zone"),
    "json": Example(sources.json_array, BY_ZONE, "zone"),
    "parquet": Example(sources.parquet, BY_ZONE, "zone"),
    "arrow": Example(sources.arrow, BY_ZONE, "zone"),
    "excel": Example(tool_exports.workbook, BY_ZONE, "zone"),
    "avro": Example(tool_exports.avro, BY_ZONE, "zone"),
    "orc": Example(tool_exports.orc, BY_ZONE, "zone"),
    "sqlite": Example(tool_exports.sqlite, BY_ZONE, "zone"),
    "text": Example(sources.text, patient=None),
    "libsvm": Example(sources.libsvm, {"group_by": "qid"}, "qid"),
    "documents": Example(tool_exports.documents, patient=None, options={"format": "documents"}),
    "aligned": Example(tool_exports.aligned, patient=None, options={"format": "aligned"}),
    "tfrecords": Example(sources.tfrecords, {"group_by": "patient"}, "patient"),
}

FORMATS = list(registry.formats())
"""A format with no example fails its tests."""
