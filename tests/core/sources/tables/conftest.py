import itertools
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.readback import parse
from tfshard.core.base.errors import SchemaWidened
from tfshard.core.jobs.conversion import converted, storable
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.records.encoder import encode
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tables import byte_ranges, planning, survey


@dataclass
class Read:
    """`records` are as protobuf parses them, and `rejects` are (line, reason)."""

    info: SourceInfo
    restarts: list[str]
    records: list[dict] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    rejects: list[tuple[int, str]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    repairs: Counter = field(default_factory=Counter)
    warnings: str = ""

    @property
    def notes(self):
        return "\n".join(self.info.notes)

    def column(self, name):
        return [record[name][0] if name in record else None for record in self.records]

    def lists(self, name):
        return [record.get(name) for record in self.records]


def read_source(source, **options):
    """A conversion as far as the records, with no pipeline."""
    recipe = Recipe.of({"source": source, **options})
    opened, restarts = open_source(recipe), []
    while True:
        try:
            refs = list(opened.refs())
            batches = [storable(batch) for batch in converted(opened, recipe, refs)]
            break
        except SchemaWidened as error:
            restarts.append(str(error))
            assert len(restarts) < 5
            opened = opened.revised(error.hint)
    assert sum(ref.size for ref in refs) == opened.info.size
    result = Read(opened.info, restarts)
    for batch in batches:
        framed = encode(batch.data)
        result.records += [parse(bytes(framed.payload(at))) for at in range(len(framed))]
        result.splits += [batch.inputs.splits[owner] for owner in batch.owners]
        result.rejects += sorted((reject.number, reject.reason) for reject in batch.rejects)
        result.details += [reject.detail for reject in batch.rejects]
        result.repairs += batch.repairs
    result.warnings = "\n".join({*opened.info.warnings}.union(*(batch.warnings for batch in batches)))
    return result


@pytest.fixture
def read(tmp_path):
    """Reads a source, or with a `name`, a file of that name and content."""
    folders = itertools.count()

    def run(content, name=None, **options):
        if name:
            path = tmp_path / str(next(folders)) / name
            path.parent.mkdir()
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_source(path if name else content, **options)

    return run


@pytest.fixture
def runs_of(monkeypatch):
    """Makes runs this short, and the sample as small, so that small files behave as huge ones do."""

    def choose(size):
        monkeypatch.setattr(byte_ranges, "RUN_BYTES", size)
        monkeypatch.setattr(byte_ranges, "_SLACK", 3)
        monkeypatch.setattr(planning, "is_read_whole", lambda *sizes: False)
        monkeypatch.setattr(survey, "_SAMPLE_BYTES", 0)
        monkeypatch.setattr(survey, "_LEAST_BYTES", 200)

    return choose
