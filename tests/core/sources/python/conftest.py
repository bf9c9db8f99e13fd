import json
import pickle
import re
from pathlib import Path

import pytest

import tfshard
from tfshard.core.jobs.recipe import locations
from tfshard.core.sources.python import spooled, streams


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, tmp_path):
    """A few dozen rows fill a piece, and paths are relative to a folder of the test's own."""
    monkeypatch.setattr(streams, "PIECE_BYTES", 6000)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def spool_of(tmp_path):
    """A stream's spool of several pieces, as a worker would get it."""

    def spool(source):
        (location,) = spooled(locations(source), lambda name: str(tmp_path / name))
        assert len(location.target.pieces) > 1
        return pickle.loads(pickle.dumps(location.target))

    return spool


@pytest.fixture
def converted(tmp_path):
    """Converts a source, and gives what must not depend on how it was handed over."""

    def convert(source, **options):
        output = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        dataset = tfshard.convert(source, output, **options)
        manifest = json.loads((output / "manifest.json").read_text())
        assert not any(re.search("spool-|standard-input", path.read_text()) for path in texts_in(output))
        return {
            "records": {name: split.arrow().read_all().to_pylist() for name, split in dataset.items()},
            "classes": manifest.get("classes"),
            "rejects": list(map(json.loads, (output / "_meta/rejected.jsonl").read_text().splitlines())),
        }

    return convert


def texts_in(output):
    return [path for path in Path(output).rglob("*") if path.suffix in (".json", ".jsonl")]
