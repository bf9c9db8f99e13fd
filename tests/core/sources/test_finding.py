import unicodedata

import pytest

from tfshard.core import storage
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.index.flow import joined
from tfshard.core.index.listing import Location, glance_at, list_places, locate
from tfshard.core.index.local_flow import start_on, value_of
from tfshard.core.index.workers import Workers
from tfshard.core.sources import finding
from tfshard.core.sources.finding import ANYWHERE, Probe, with_files

DECOMPOSED = unicodedata.normalize("NFD", "é.jpg")
FILES = [
    "a/1.jpg",
    "a/2.jpg",
    "a/2.PNG",
    "a/3.jpg",
    "a/3.png",
    "a/._1.jpg",
    f"a/{DECOMPOSED}",
    "b/1.jpg",
    "l.csv",
]
ANSWERS = {
    ("a", "1.jpg"): ["1.jpg"],
    ("a", "1"): ["1.jpg"],
    ("a", "2"): ["2.PNG", "2.jpg"],
    ("a", "3.jpg"): ["3.jpg"],
    ("a", "é"): [DECOMPOSED],
    ("a", "4.jpg"): [],
    ("a", ""): [],
    ("a", "x" * 300): [],
    ("a", "1\0"): [],
    ("a\0", "1"): [],
    ("b", "2.jpg"): [],
    ("l.csv", "1.jpg"): [],
    ("nowhere", "1.jpg"): [],
}


@pytest.fixture
def root(tmp_path):
    for name in FILES:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(b"x")
    return tmp_path / "in"


def looked_up(start, root, source):
    """The names of the files for each question, of which each part asks two; and the counts."""
    questions = [(f"{root}/{folder}", name) for folder, name in ANSWERS]
    parts = start(questions).flow(lambda each: ([*each[at : at + 2]] for at in range(len(each) + 1)))
    pairs, counts = with_files(parts, iter, list_places(start([locate(Location(f"{root}/{source}"))])))
    found = pairs.map(lambda pair: [[(each, [f.name for f in pair[1].named(*each)]) for each in pair[0]]])
    return found.summary(joined).map(
        lambda own, counts: (sorted(own), counts["unwanted"], counts.some("unwanted")), counts
    )


def expected(root):
    answers = [((f"{root}/{folder}", name), names) for (folder, name), names in ANSWERS.items()]
    return sorted(answers + answers[1:]), 1, "3.png"


@pytest.mark.parametrize("source", ["", "l.csv", "*.csv", "a/1*"])
def test_each_part_gets_the_files_that_it_names(root, source):
    assert value_of(looked_up(start_on(Workers(2)), root, source)) == expected(root)


def test_beam_finds_the_same_files(root, tmp_path):
    import apache_beam as beam
    from apache_beam.testing.util import assert_that, equal_to

    from tfshard.transforms.flows import BeamSummary, BeamWorkers

    scratch = Scratch.at(str(tmp_path / "out"))
    scratch.take()
    with beam.Pipeline("FnApiRunner") as pipeline:
        workers = BeamWorkers(pipeline, JobContext(scratch))

        def start(value):
            return BeamSummary(workers, workers.apply(pipeline, "Start", beam.Create([value])))

        assert_that(looked_up(start, root, "l.csv").items, equal_to([expected(root)]))


@pytest.mark.parametrize("probed", [1000, 1])
@pytest.mark.parametrize("source", ["", "a/1*"])
def test_a_probe_gives_the_same_answers_in_small_and_large_folders(root, monkeypatch, probed, source):
    monkeypatch.setattr(finding, "_PROBED_FILES", probed)
    probe = Probe([glance_at(locate(Location(f"{root}/{source}")))])
    found = {each: sorted(f.name for f in probe.named(f"{root}/{each[0]}", each[1])) for each in ANSWERS}
    assert found == ANSWERS


def test_files_that_may_be_anywhere_keep_their_whole_names_and_are_counted_once(root):
    workers, files = Workers(), storage.walk(str(root))
    listed = list_places(start_on(workers)([locate(Location(str(root)))]))
    parts, anywhere = start_on(workers)("1").flow(iter), start_on(workers)([files]).flow(iter)
    pairs, counts = with_files(parts, lambda name: [(ANYWHERE, name)], listed, anywhere)
    found = value_of(pairs.map(lambda pair: [pair[1].named(ANYWHERE, "1")]).summary(joined))
    assert [file.name for file in found] == ["a/1.jpg", "b/1.jpg"]
    assert Probe(anywhere=files).named(ANYWHERE, "1") == found
    assert value_of(counts)["unwanted"] == 5
