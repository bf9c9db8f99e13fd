import gzip

import pytest

import tfshard
from tests.pictures import run, save
from tfshard import DataError


def test_files_in_class_folders_are_lines_with_a_warning_or_else_documents(tmp_path):
    files = {
        "train/pos/a.txt": "Good.\nVery.\n",
        "train/neg/b.txt": "Bad.",
        "test/neg/c.txt": "é".encode("utf-16"),
    }
    save(tmp_path, files | {"test/neg/d.txt": b"\xff\xff", "README.md": "Reviews"})
    result = run(tmp_path, format="documents")
    found = {(r["text"], result.info.classes.names[r["label"]], r["@split"]) for r in result.records}
    assert found == {("Good.\nVery.\n", "pos", "train"), ("Bad.", "neg", "train"), ("é", "neg", "test")}
    assert "test/neg/d.txt" in result.rejects[0]["detail"]
    lines = run(tmp_path / "train")
    assert (len(lines.records), "give --format documents" in lines.warnings) == (3, True)


def test_aligned_files_are_lines_with_a_warning_or_else_pairs(tmp_path):
    english, german = (
        [f"line {at}" for at in range(200_000)],
        [f"Zeile Nummer {at}" * (at % 3) for at in range(200_000)],
    )
    files = {"train.en": "\n".join(english), "train.de.gz": gzip.compress("\r\n".join(german).encode(), 1)}
    save(tmp_path / "in", files)
    table = tfshard.convert(tmp_path / "in", tmp_path / "out", format="aligned")["train"].arrow().read_all()
    assert table.to_pydict() == {"de": german, "en": english}
    assert "give --format aligned" in run(tmp_path / "in", limit=2).warnings


def test_aligned_files_of_unequal_length_are_an_error(tmp_path):
    save(tmp_path, {"a.en": "1\n2\n3\n", "a.de": "1\n2\n"})
    with pytest.raises(DataError, match=r"a\.de ends after 2 lines, and .*a\.en has more"):
        run(tmp_path, format="aligned")
