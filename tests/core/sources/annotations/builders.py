"""Small annotated sources, and their records as protobuf reads them, with no pipeline in between."""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tests.readback import parse
from tfshard.core.dataset.tally import Tally
from tfshard.core.jobs.conversion import Encoding, converted
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.source import SourceInfo

SIZE = (200, 100)


def image(path, size=SIZE):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "grey").save(path)
    return str(path)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def coco(objects, categories=((1, "cat"), (2, "dog")), size=SIZE):
    """`objects` gives each file name its annotations, as dicts or as (category, box)."""
    stated = {"width": size[0], "height": size[1]}
    return {
        "images": [{"id": at, "file_name": name, **stated} for at, name in enumerate(objects, 1)],
        "annotations": [
            {"image_id": at} | (each if isinstance(each, dict) else {"category_id": each[0], "bbox": each[1]})
            for at, listed in enumerate(objects.values(), 1)
            for each in listed
        ],
        "categories": [{"id": id_, "name": name} for id_, name in categories],
    }


def coco_folder(folder, objects, name="annotations.json", **options):
    for file in objects:
        image(folder / file)
    return write(folder / name, coco(objects, **options))


def voc_object(name, box, inside=""):
    corners = "".join(
        f"<{tag}>{v}</{tag}>" for tag, v in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return f"<object><name>{name}</name>{inside}<bndbox>{corners}</bndbox></object>"


def voc(filename, *objects, size=SIZE):
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{stated}{''.join(objects)}</annotation>"


def boxes_of(record):
    """x1, y1, x2, y2 in pixels."""
    corners = np.array([record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]).T
    return (corners * ((record["image/width"] + record["image/height"]) * 2)).round(2).tolist()


@dataclass
class Result:
    info: SourceInfo
    tally: Tally
    records: dict
    splits: dict

    def objects(self, name):
        """Each object's text, id and box."""
        record = self.records[name]
        texts = [text.decode() for text in record["image/object/class/text"]]
        return list(zip(texts, record["image/object/class/label"], boxes_of(record), strict=True))

    @property
    def rejects(self):
        return sorted(f"{row['reason']}: {row['detail']}" for row in self.tally.rejects)

    @property
    def said(self):
        return "\n".join([*self.info.notes, *self.info.warnings])


def read(source, **options):
    recipe = Recipe.of({"source": source, **options})
    opened = open_source(recipe)
    refs = list(opened.refs())
    result = Result(opened.info, Tally(), {}, {})
    for batch in converted(opened, recipe, refs):
        encoded = Encoding(opened.info.unit, opened.info.label)(batch, refs)
        result.tally.add(encoded.tally)
        for at in range(len(encoded.records)):
            record = parse(bytes(encoded.records.payload(at)))
            name = record["image/filename"][0].decode()
            result.records[name], result.splits[name] = record, encoded.splits[at]
    return result
