import itertools

import pytest

import tfshard
from tests.needs import need
from tfshard.core.index import chunks
from tfshard.core.jobs.preparing import fitting, packing, sequences
from tfshard.core.sources.tables import byte_ranges


@pytest.fixture
def convert(tmp_path):
    """Converts a source, or text that is saved under `name`, into a new folder."""
    numbers = itertools.count()

    def run(source, name="rows.csv", **options):
        folder = tmp_path / f"job{next(numbers)}"
        folder.mkdir()
        if isinstance(source, str) and "\n" in source:
            (folder / name).write_text(source)
            source = folder / name
        return tfshard.convert(source, folder / "out", **options)

    return run


@pytest.fixture
def finely(monkeypatch):
    """Cuts a source of some kilobytes as finely as a large one."""
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 4000)
    monkeypatch.setattr(byte_ranges, "RUN_BYTES", 2000)
    monkeypatch.setattr(fitting, "_PART_BYTES", 5000)
    monkeypatch.setattr(packing, "_PIECE_TOKENS", 300)
    monkeypatch.setattr(sequences, "_CHUNK_BYTES", 1500)


@pytest.fixture(scope="session")
def from_hub():
    """The library's own tokeniser of a name."""
    from tokenizers import Tokenizer

    try:
        return {
            name: Tokenizer.from_pretrained(name).compile()
            for name in ("openai-community/gpt2", "google-bert/bert-base-uncased")
        }
    except OSError as error:
        need(False, f"the Hugging Face hub cannot be reached: {error}")
