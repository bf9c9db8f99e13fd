"""Small images, and conversions of them that run in the test's own thread."""

import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from tfshard.core.base.features import merge_features
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.jobs.conversion import Encoding, converted, storable
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.source import SourceInfo


def noise(seed=0, height=24, width=32, channels=3, dtype=np.uint8):
    return np.random.default_rng(seed).integers(
        np.iinfo(dtype).max + 1, size=(height, width, channels), dtype=dtype
    )


def smooth(seed=0, height=96, width=128):
    """A picture that JPEG keeps nearly as it is."""
    return np.asarray(Image.fromarray(noise(seed, 3, 4)).resize((width, height), Image.Resampling.BICUBIC))


def encoded(pixels, format="PNG", **options):
    if not isinstance(pixels, Image.Image):
        pixels = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    stream = io.BytesIO()
    pixels.save(stream, format, **options)
    return stream.getvalue()


def decoded(data):
    return np.atleast_3d(np.asarray(Image.open(io.BytesIO(data))))


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def save(folder, files):
    """Writes bytes and text as given; for a list of names, a different image each. Returns name -> bytes."""
    if not isinstance(files, dict):
        files = {
            name: encoded(noise(at), "PNG" if name.endswith(".png") else "JPEG")
            for at, name in enumerate(files)
        }
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
    return files


@dataclass
class Result:
    """Each of `records` also has its split, under "@split"."""

    info: SourceInfo
    records: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    repairs: Counter = field(default_factory=Counter)
    features: dict = field(default_factory=dict)
    warnings: str = ""
    filtered: int = 0

    @property
    def notes(self):
        return "\n".join(self.info.notes)

    @property
    def reasons(self):
        return sorted(reject["reason"] for reject in self.rejects)

    @property
    def only(self):
        (record,) = self.records
        return record

    def by(self, feature, key="image/filename"):
        found = {record[key]: record.get(feature) for record in self.records}
        assert len(found) == len(self.records)
        return found


def _recipe(source, options):
    return Recipe.of({"source": source, **options})


def run(source, **options):
    recipe = _recipe(source, options)
    opened = open_source(recipe)
    refs = list(opened.refs())
    result = Result(opened.info, warnings="\n".join(opened.info.warnings))
    for batch in converted(opened, recipe, refs):
        made = Encoding(opened.info.unit)(batch, refs)
        rows = storable(batch).data.to_pylist() if len(batch) else []
        result.records += [row | {"@split": made.splits[at]} for at, row in enumerate(rows)]
        result.rejects += made.tally.rejects
        result.repairs += made.tally.repairs
        result.warnings += "\n".join(made.tally.warnings)
        result.filtered += batch.filtered
        if found := made.tally.features:
            result.features = merge_features(result.features, found) if result.features else found
    return result


def ids_of(source, **options):
    """What a nightly run compares."""
    return {ref.key: ref_id(ref) for ref in open_source(_recipe(source, options)).refs()}
