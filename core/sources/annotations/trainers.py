"""The settings with which each trainer reads a detection dataset."""

from collections.abc import Collection

from tfshard.core import storage
from tfshard.core.index.classes import Classes
from tfshard.core.index.label_map import LABEL_MAP
from tfshard.core.index.splits import DEFAULT_SPLIT
from tfshard.core.sources.options import SourceSettings


def reader_settings(settings: SourceSettings, classes: Classes, splits: Collection[str]) -> list[str]:
    """Lines for the summary. The first two trainers count classes by the largest id, not by how many."""
    classes = settings.edits.applied(classes, 1).after if classes else classes
    if names := settings.source.classes:
        classes = Classes.from_ids({name: number for number, name in enumerate(names, 1)})
    keras = f'Keras: split.load(supervised=True, box_format="xyxy"), num_classes={len(classes)}'
    if settings.pictures.image_format == "raw":
        return [keras]
    folder, largest, masks = settings.output or "OUT", max(classes.ids, default=0), settings.detection.masks
    split = DEFAULT_SPLIT if DEFAULT_SPLIT in splits else min(splits)
    shards, label_map = storage.join(folder, f"{split}-?????-of-*"), storage.join(folder, LABEL_MAP)
    if settings.compression == "none":
        file_type = "tfrecord"
        api = f'input_path: "{shards}" label_map_path: "{label_map}" num_classes: {largest}'
        api += " load_instance_masks: true mask_type: PNG_MASKS" * masks
    else:
        file_type = "tfrecord_compressed"
        api = "it reads no gzip; convert with --preset object-detection-api"
    garden = f"input_path: {shards}, file_type: {file_type}, num_classes: {largest + 1}"
    return [f"Object Detection API: {api}", f"Model Garden: {garden}{', include_mask: true' * masks}", keras]
