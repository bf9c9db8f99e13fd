"""A user's subclass of tfshard.Source, and the manual's package, through whole jobs."""

import os
import runpy
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import tfshard
from tests.pictures import encoded, ids_of, noise, run
from tests.plugins import EXAMPLE, pip_install_example, register
from tests.readback import dataset_bytes, rejects_of

MINE = """\
import tfshard

class Lines(tfshard.Source):
    files = ("*.lines", "*.csv")

    def scan(self, path):
        for line in open(path).read().split():
            yield tfshard.Input(line, data=int(line))

    def read(self, input):
        return {"number": input.data}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    Path("site").mkdir()
    Path("site/own_lines.py").write_text(MINE)
    Path("a.lines").write_text("1\n2\n3\n")
    yield
    sys.modules.pop("own_lines", None)


def numbers(versions=None, bad=None):
    """A source with no files. Its class is local, as a script's is, and what it has found is in no setting."""

    class Numbers(tfshard.Source):
        version = "1"

        def scan(self, partition):
            if partition is None:
                yield from (range(start, start + 10) for start in range(0, 40, 10))
            for n in partition or ():
                label, version = ("even", "odd")[n % 2], (versions or {}).get(n, 0)
                yield tfshard.Input(n, data=n, label=label, group=n // 4, version=version)

        def read(self, input):
            if input.data == bad:
                raise KeyError("gone")
            return {"n": input.data, "powers": np.array([input.data, input.data**2], np.int16)}

    return Numbers()


@pytest.mark.slow
def test_partitions_groups_classes_and_rejects_come_with_no_more_code(planned_by_workers):
    options = {"split": "train=0.5,test=0.5", "max_rejected": 1}
    data = tfshard.convert(numbers(bad=7), "out", **options)
    splits = defaultdict(set)
    for name, split in data.items():
        for record in split:
            n = record["n"]
            splits[n // 4].add(name)
            assert data.classes[record["image/class/label"]] == ("even", "odd")[n % 2]
            np.testing.assert_array_equal(record["powers"], np.array([n, n * n], np.int16), strict=True)
    assert data.records == 39 and set(map(frozenset, splits.values())) == {frozenset([name]) for name in data}
    assert [(each["file"], each["reason"]) for each in rejects_of("out")] == [
        ("7", "the source raised KeyError")
    ]
    tfshard.convert(numbers(bad=7), "planned", **options, **planned_by_workers)
    assert dataset_bytes("planned") == dataset_bytes("out")


def test_without_shuffling_the_order_is_that_of_the_scan():
    assert [record["n"] for record in run(numbers(), shuffle=False, limit=25).records] == list(range(25))


def test_a_night_reads_only_the_inputs_whose_version_changed():
    Path("r.toml").write_text('output = "root"\n')
    tfshard.nightly("r.toml", source=numbers())
    night = tfshard.nightly("r.toml", source=numbers({3: 1}))
    assert (night["changed"], night["unchanged"], night["rebuilt"]) == (1, 39, False)


def test_a_source_with_no_version_reuses_nothing():
    Path("r.toml").write_text('source = "a.lines"\noutput = "root"\nformat = "site/own_lines.py:Lines"\n')
    tfshard.nightly("r.toml")
    assert "the version of the source" in tfshard.nightly("r.toml")["reason"]


def test_an_input_changes_with_its_file():
    before = ids_of("a.lines", format="own_lines:Lines")
    assert before == ids_of("a.lines", format="own_lines:Lines")
    Path("a.lines").write_text("1\n2\n3\n4\n")
    assert not set(before.values()) & set(ids_of("a.lines", format="own_lines:Lines").values())


def test_built_in_steps_follow_a_source_of_images():
    file = encoded(noise())

    class Pictures(tfshard.Source):
        def scan(self, partition):
            yield tfshard.Input("file", file, split="test")
            yield tfshard.Input("array", np.zeros((9, 9, 3), np.uint8), split="train")

        def read(self, input):
            return input.data

    records = run(Pictures(), steps=[tfshard.Resize(4)]).records
    assert [(r["@split"], r["image/width"]) for r in records] == [("test", 4), ("train", 4)]


def test_an_exception_in_scan_stops_the_job_with_its_place(cli):
    Path("a.lines").write_text("1\ntwo\n")
    outcome = cli("convert", "a.lines", "out", "--format", "own_lines:Lines")
    assert outcome.code == 1 and "Traceback" not in outcome.err
    assert all(part in outcome.err for part in ("a.lines", "ValueError", "own_lines.py, line 8"))


def test_an_installed_source_is_detected_unless_a_built_in_format_knows_the_file(cli):
    entries = "[tfshard.sources]\nbad = no_such_module:Bad\nmine = own_lines:Lines\ncsv = own_lines:Lines\n"
    register("site", "lines", entries)
    Path("a.csv").write_text("1\n2\n")
    assert run("a.csv").info.format == run("a.csv", format="csv").info.format == "csv"
    assert "own_lines" not in sys.modules
    assert run("a.lines").info.format == run("a.csv", format="mine").info.format == "mine"
    for words, message in [
        (["--format", "bad"], "from lines, is broken"),
        (["--format", "mien"], "Did you mean mine?"),
        (["--label", "x"], "--label does not apply to the source mine"),
    ]:
        outcome = cli("convert", "a.lines", "out", *words)
        assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize("name", ["tiles", "wav", "fasta"])
def test_the_manual_shows_the_code_of_the_package_in_under_40_lines(name):
    code = (EXAMPLE / "tfshard_example" / f"{name}.py").read_text()
    assert code in (EXAMPLE.parents[1] / "extending.md").read_text() and len(code.splitlines()) < 40


@pytest.mark.slow
def test_the_manuals_package_works_once_pip_has_installed_it(command, tmp_path, monkeypatch):
    pip_install_example(tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=os.pathsep)
    samples = runpy.run_path(str(EXAMPLE.parent / "samples.py"))
    for name in "photos", "sounds", "proteins":
        samples[name](tmp_path, np.random.default_rng(0))
    for words, feature, records in [
        (["photos/circle", "tiles", "--tiles", 60], "tile/top", 160),
        (["sounds", "decoded"], "sound", 20),
        (["proteins.fasta", "scanned"], "sequence", 60),
    ]:
        outcome = command("convert", *words)
        assert outcome.code == 0, outcome.err
        data = tfshard.open(words[1])
        assert data.records == records and feature in data.features
