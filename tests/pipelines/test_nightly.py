import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

import tfshard
from tests import sources
from tests.readback import manifest_of, payloads_of, records_of, rejects_of
from tests.servers.transfer import contents
from tfshard.core import storage
from tfshard.core.dataset import run_lock
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.recipe_file import read_recipe
from tfshard.core.jobs.versions import pruning
from tfshard.core.jobs.versions.version import Version
from tfshard.core.storage.lease import Holder, Lease
from tfshard.pipelines.convert import convert
from tfshard.pipelines.observer import Observer


class Nights:
    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        self.source, self.root, self.recipe = folder / "in", folder / "versions", folder / "recipe.toml"
        self.write()

    def write(self, *lines):
        self.recipe.write_text("\n".join(['source = "in"', 'output = "versions"', *lines]) + "\n")

    def run(self, *flags, code=0):
        done = self.cli("nightly", self.recipe, *flags)
        assert done.code == code, done.err
        (line,) = done.out.splitlines()
        return json.loads(line)

    @property
    def latest(self):
        return self.root / (self.root / "LATEST").read_text().strip()

    @property
    def numbers(self):
        return sorted(int(path.name[1:7]) for path in self.root.glob("v*"))

    def check_against_a_fresh_conversion(self):
        values = read_recipe(str(self.recipe)) | {"output": self.folder / "fresh", "overwrite": True}
        values.pop("nightly", None)
        classes = Version.read(str(self.root), self.latest.name).manifest.classes
        convert(replace(Recipe.of(values), known_classes=classes), Observer())
        ours, fresh = manifest_of(self.latest), manifest_of(self.folder / "fresh")
        assert (ours["inputs"], ours["rejects"], list(ours["splits"])) == (
            fresh["inputs"],
            fresh["rejects"],
            list(fresh["splits"]),
        )
        for name, split in fresh["splits"].items():
            assert sorted(payloads_of(self.latest, name)) == sorted(payloads_of(self.folder / "fresh", name))
            counted = [
                dict(zip(m["classes"], s["class_counts"], strict=True))
                for m, s in ((ours, ours["splits"][name]), (fresh, split))
            ]
            assert {k: n for k, n in counted[0].items() if n} == {k: n for k, n in counted[1].items() if n}
        assert sorted(map(str, rejects_of(self.latest))) == sorted(
            map(str, rejects_of(self.folder / "fresh"))
        )
        assert self.cli("verify", self.root).code == 0


@pytest.fixture
def nights(cli, tmp_path):
    return Nights(cli, tmp_path)


@pytest.fixture
def photos(nights):
    """Nights that have published a first version of 40 pictures."""
    sources.pictures(nights.source)
    nights.run()
    return nights


def _new_picture(folder, chosen):
    path = folder / chosen.choice(["ant", "bee", "aphid", "wasp"]) / f"n{chosen.randrange(10**6)}.png"
    sources.picture(path, chosen.randrange(10**6), side=80)
    if chosen.random() < 0.15:
        path.write_bytes(b"not a picture")


def _new_table(folder, chosen):
    start = chosen.randrange(10**6)
    path = sources.table(
        folder / f"t{start}.csv", range(start, start + chosen.choice([0, 5, 300, 300, 6000])), start
    )
    if chosen.random() < 0.3:
        path.write_text(path.read_text() + "1,2\n")


def _new_records(folder, chosen):
    start = chosen.randrange(10**6)
    rows = [{"id": [start + n], "label": [chosen.randrange(4)]} for n in range(chosen.choice([0, 3, 200]))]
    sources.foreign(folder / f"r{start}.tfrecord", rows)


@pytest.mark.parametrize(
    ("seed", "add", "lines"),
    [
        (0, _new_picture, ["shards = 3"]),
        pytest.param(
            1,
            _new_picture,
            ['steps = [{step = "resize", size = 40}]', "nightly.reshuffle_at = 0.15"],
            marks=pytest.mark.slow,
        ),
        pytest.param(2, _new_table, ['label = "label"', "shards = 2"], marks=pytest.mark.slow),
        (3, _new_table, ["shuffle = true", 'compression = "none"', "nightly.reshuffle_at = 0.3"]),
        pytest.param(4, _new_records, [], marks=pytest.mark.slow),
    ],
)
def test_after_any_changes_a_version_holds_what_a_fresh_conversion_would(nights, seed, add, lines):
    chosen = random.Random(seed)
    nights.write("split = {train = 0.7, test = 0.3}", "max_rejected = 100", *lines)
    for _ in range(40 if add is _new_picture else 8):
        add(nights.source, chosen)
    for _ in range(4):
        nights.run("--max-shrink", 1)
        nights.check_against_a_fresh_conversion()
        assert nights.run()["status"] == "unchanged"
        for _ in range(chosen.randrange(1, 6)):
            files = sorted(path for path in nights.source.rglob("*") if path.is_file())
            victim, other = chosen.sample(files, 2)
            action = chosen.choice(["add", "add", "delete", "edit", "move"])
            if action == "add":
                add(nights.source, chosen)
            elif action == "delete":
                victim.unlink()
            elif action == "edit":
                sources.touched(shutil.copyfile(other, victim))
            else:
                victim.rename(other.parent / victim.name)


def test_only_what_changed_is_read(photos, monkeypatch):
    from tfshard.core.sources.images.reader import ImageReader

    read, plain = [], ImageReader.__call__
    monkeypatch.setattr(ImageReader, "__call__", lambda self, refs: read.extend(refs) or plain(self, refs))
    changed = {sources.picture(photos.source / name, 77) for name in ("ant/new.png", "bee/bee1.png")}
    (photos.source / "ant/ant0.png").unlink()
    line = photos.run()
    assert {ref.file for ref in read} == set(map(str, changed))
    assert [line[key] for key in ("status", "added", "changed", "removed", "records")] == [
        "published",
        1,
        1,
        1,
        40,
    ]


def test_no_change_makes_no_version(photos):
    assert photos.run()["status"] == "unchanged"
    assert photos.numbers == [1]


def test_an_open_dataset_stays_on_its_version(photos):
    data = tfshard.open(photos.root)
    sources.picture(photos.source / "ant/new.png", 1)
    photos.run()
    assert (len(list(data["train"])), tfshard.open(photos.root).records) == (40, 41)


def test_class_ids_stay_when_a_class_is_added_even_through_a_rebuild(photos):
    sources.pictures(photos.source, ["aardvark"], 2)
    for flags in ([], ["--rebuild"]):
        photos.run(*flags)
        assert manifest_of(photos.latest)["classes"] == ["ant", "bee", "aardvark"]


def test_a_changed_label_in_a_list_is_a_change(nights):
    sources.pictures(nights.folder / "files", ["all"], 4)
    listed = nights.folder / "labels.csv"
    nights.recipe.write_text('source = "labels.csv"\noutput = "versions"\n')
    for labels in ("aabb", "abbb"):
        listed.write_text(
            "path,label\n" + "".join(f"files/all/all{n}.png,{label}\n" for n, label in enumerate(labels))
        )
        line = nights.run()
    assert (line["changed"], line["unchanged"]) == (1, 3)
    nights.check_against_a_fresh_conversion()


def test_a_changed_annotation_is_a_change(nights):
    images = [
        {"id": n, "file_name": sources.picture(nights.source / f"{n}.png", n).name, "width": 24, "height": 24}
        for n in range(4)
    ]
    for width in (5, 9):
        boxes = [
            {"id": n, "image_id": n, "category_id": 1, "bbox": [1, 1, width if n == 2 else 5, 5]}
            for n in range(4)
        ]
        document = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "ant"}]}
        (nights.source / "coco.json").write_text(json.dumps(document))
        line = nights.run()
    assert (line["changed"], line["unchanged"]) == (1, 3)
    nights.check_against_a_fresh_conversion()


def test_a_changed_recipe_rebuilds_and_says_why(photos):
    photos.write('steps = [{step = "resize", size = 8}]')
    line = photos.run()
    assert (line["rebuilt"], line["reason"]) == (True, "the recipe changed: steps")
    assert {record["image/height"][0] for record in records_of(photos.latest)} == {8}


def test_a_new_shard_count_converts_nothing(photos):
    before = payloads_of(photos.latest)
    photos.write("shards = 4")
    line = photos.run()
    assert (line["rebuilt"], line["shards"], line["reason"]) == (False, 4, "the recipe changed: shards")
    assert payloads_of(photos.latest) == before


def test_a_column_that_widens_rebuilds_with_one_type(nights):
    sources.table(nights.source / "a.csv", range(20))
    nights.run()
    sources.table(nights.source / "b.csv", ["1.5"])
    assert nights.run()["rebuilt"]
    assert all(isinstance(record["id"][0], float) for record in records_of(nights.latest))


def test_a_step_without_a_version_is_run_each_night_and_published_only_if_it_differs(nights):
    sources.table(nights.source / "a.csv", range(20))
    step = nights.folder / "nightly_step.py"
    step.write_text(
        "import pathlib\ndef add(table):\n"
        "    return table.slice(int(pathlib.Path(__file__).with_suffix('.txt').read_text()))\n"
    )
    nights.write('steps = [{step = "batch-step", function = "nightly_step.py:add"}]')
    statuses = []
    for skipped in "112":
        step.with_suffix(".txt").write_text(skipped)
        statuses.append(nights.run()["status"])
    assert (statuses, nights.numbers) == (["published", "unchanged", "published"], [1, 2])


def test_new_blocks_are_spread_through_the_shards(nights):
    nights.write("shards = 4")
    sources.pictures(nights.source, each=50, side=200)
    nights.run()
    sources.pictures(nights.source, ["new"], 40, side=200)
    nights.run()
    places = [
        at for at, record in enumerate(records_of(nights.latest)) if record["image/class/text"] == [b"new"]
    ]
    assert {place * 4 // 140 for place in places} == {0, 1, 2, 3}


def test_all_records_are_reshuffled_once_the_unmixed_share_passes_its_limit(photos):
    photos.write("nightly.reshuffle_at = 0.15")
    first, lines = payloads_of(photos.latest), []
    for name in ("fly", "gnat"):
        sources.pictures(photos.source, [name], 5)
        lines.append(photos.run())
        lines[-1]["in order"] = [
            payload for payload in payloads_of(photos.latest) if payload in first
        ] == first
    assert [(line["reshuffled"], line["in order"], round(line["unmixed"], 2)) for line in lines] == [
        (False, True, 0.11),
        (True, False, 0),
    ]


@pytest.mark.parametrize("loss", ["folder", "files", "most"])
def test_a_source_that_vanished_or_shrank_stops_the_run(photos, loss):
    shutil.rmtree(photos.source / "ant" if loss == "most" else photos.source)
    if loss == "files":
        photos.source.mkdir()
    line = photos.run(code=1)
    assert (
        line["status"] == "failed"
        and ("20 inputs where it had 40" if loss == "most" else "vanished") in line["error"]
    )
    assert photos.numbers == [1]


def test_a_file_that_shrank_stops_the_run_until_that_is_allowed(nights):
    sources.table(nights.source / "a.csv", range(100))
    nights.run()
    sources.table(nights.source / "a.csv", range(10))
    assert "10 inputs where it had 100" in nights.run(code=1)["error"]
    assert tfshard.open(nights.root).records == 100
    assert nights.run("--max-shrink", "95%")["records"] == 10


def test_old_versions_go_once_they_are_beyond_keep_and_grace(photos, monkeypatch):
    photos.write("[nightly]", "keep = 2", 'grace = "1h"')
    for number in range(3):
        sources.picture(photos.source / f"ant/new{number}.png", number)
        photos.run()
    assert photos.numbers == [1, 2, 3, 4]
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    photos.run()
    assert photos.numbers == [3, 4]


def test_a_lost_history_deletes_no_version(photos):
    sources.picture(photos.source / "ant/new.png", 1)
    photos.run()
    (photos.root / "_history.json").unlink()
    photos.run("--keep", 1)
    assert photos.numbers == [1, 2]


def test_a_damaged_version_is_never_carried_into_the_next(photos):
    sources.flip_byte(next(photos.latest.glob("*.gz")), 3000)
    sources.picture(photos.source / "ant/new.png", 1)
    assert "is damaged" in photos.run(code=1)["error"]
    assert photos.latest.name.startswith("v000001")
    photos.run("--rebuild")
    photos.check_against_a_fresh_conversion()
    assert photos.numbers == [1, 2]


def test_a_shard_that_does_not_read_back_is_not_published(photos, monkeypatch):
    from pathlib import Path

    from tfshard.core.dataset import assembly

    def spoiling(plan, folder, context, assemble=assembly.assemble):
        shard = assemble(plan, folder, context)
        sources.flip_byte(Path(folder, context.scratch.signed(shard.path)), 3000)
        return shard

    monkeypatch.setattr(assembly, "assemble", spoiling)
    sources.picture(photos.source / "ant/new.png", 1)
    assert "Nothing was published" in photos.run(code=1)["error"]
    assert tfshard.open(photos.root).records == 40


def test_a_dry_run_writes_nothing(photos):
    sources.picture(photos.source / "ant/new.png", 1)
    before = {path: path.stat().st_mtime_ns for path in photos.root.rglob("*")}
    line = photos.run("--dry-run")
    assert (line["status"], line["added"]) == ("would publish", 1)
    assert {path: path.stat().st_mtime_ns for path in photos.root.rglob("*")} == before


def test_versions_are_listed_and_can_be_rolled_back_and_forward(cli, photos):
    sources.picture(photos.source / "ant/new.png", 1)
    photos.run()
    listed = json.loads(cli("versions", photos.recipe, "--json").out)
    assert [(row["records"], row["added"]) for row in listed["versions"]] == [(40, 40), (41, 1)]
    assert cli("rollback", photos.root).code == 0
    assert tfshard.open(photos.root).records == 40
    assert cli("versions", photos.root).out.startswith("* v000001")
    assert "no earlier version" in cli("rollback", photos.root).err
    assert "has no version 7" in cli("rollback", photos.root, 7).err
    assert cli("rollback", photos.root, 2).code == 0
    assert tfshard.open(photos.root).records == 41
    cli("rollback", photos.root)
    assert photos.run()["version"].startswith("v000003")


def test_rollback_mends_a_damaged_pointer(cli, photos):
    (photos.root / "LATEST").write_text("../elsewhere\n")
    assert "Run tfshard rollback" in photos.run(code=1)["error"]
    assert cli("rollback", photos.root).code == 0
    assert photos.run()["status"] == "unchanged"


def test_a_second_run_says_so_and_a_dead_run_blocks_nothing(photos):
    code = (
        "import sys, time\nfrom tfshard.core.dataset.run_lock import locked_for_run\n"
        "with locked_for_run(sys.argv[1]):\n print(flush=True); time.sleep(99)"
    )
    with subprocess.Popen([sys.executable, "-c", code, photos.root], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        try:
            assert photos.run(code=1)["status"] == "busy"
        finally:
            os.kill(holder.pid, signal.SIGKILL)
    assert photos.run()["status"] == "unchanged"


def test_the_lease_of_an_unattended_job_holds_until_it_expires(photos):
    lease = Lease(str(photos.root / "_lease.json"))
    lease.take(60)
    assert photos.run(code=1)["status"] == "busy"
    lease.renew(-1, Holder())
    assert photos.run()["status"] == "unchanged"
    assert not os.path.exists(lease.path)


def test_a_retry_waits_for_the_lease_of_a_run_that_died_on_another_machine(photos, monkeypatch):
    monkeypatch.setattr(run_lock, "RETRY_SECONDS", 0.05)
    lease = Lease(str(photos.root / "_lease.json"))
    lease.take(60)
    lease.renew(60, Holder("another machine", 1))
    assert photos.run("--lock-timeout", "0.2s", code=1)["status"] == "busy"
    lease.renew(2, Holder("another machine", 1))
    assert photos.run("--lock-timeout", "1m")["status"] == "unchanged"


def test_pruning_spares_what_users_keep_in_a_version_and_their_copies_of_one(photos):
    first = photos.latest
    (first / "scores.csv").write_text("mine")
    copies = [shutil.copytree(first, photos.root / f"v00000{number}-0badf00d") for number in (1, 2, 3)]
    before = [contents(copy) for copy in copies]
    for night in range(2):
        sources.picture(photos.source / f"ant/new{night}.png", night)
        done = photos.cli("nightly", photos.recipe, "--keep", 1, "--grace", 0)
        (photos.root / "_history.json").unlink()
    assert contents(first) == {"scores.csv": b"mine"}
    assert [contents(copy) for copy in copies] == before
    assert "v000001-0badf00d" in done.err and "no record of writing" in done.err
    assert len(list(photos.root.glob("v*/manifest.json"))) == 4


def test_a_night_that_has_published_does_not_fail_over_a_version_that_it_cannot_delete(photos, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    sources.picture(photos.source / "ant/new.png", 1)
    with monkeypatch.context() as patch:
        patch.setattr(pruning, "delete_dataset", refuse)
        done = photos.cli("nightly", photos.recipe, "--keep", 1, "--grace", 0)
    assert (done.code, json.loads(done.out)["status"]) == (0, "published")
    assert "should have been deleted by now" in done.err
    photos.run("--keep", 1, "--grace", 0)
    assert photos.numbers == [2]


def test_an_abandoned_version_is_pruned_with_what_it_staged_elsewhere(nights):
    sources.table(nights.source / "a.csv", range(100))
    nights.run()
    (nights.source / "b.csv").write_text("id,label,user,word\n1,2,x,y\n1,2\n")
    nights.run("--max-rejected", 0, "--temp-dir", nights.folder / "temp", code=1)
    (nights.source / "b.csv").unlink()
    sources.table(nights.source / "a.csv", range(10))
    nights.recipe.write_text(f"seed = 1\n{nights.recipe.read_text()}")
    nights.run("--temp-dir", nights.folder / "temp", code=1)
    assert nights.numbers == [1, 2, 2]
    sources.table(nights.source / "a.csv", range(101))
    nights.run()
    assert nights.numbers == [1, 2]
    assert not list(nights.folder.glob("temp/*")) and not list(nights.root.glob("v*/_work"))


@pytest.mark.parametrize("name", ["_history.json", "_lease.json"])
@pytest.mark.parametrize("content", ["my notes", "{}", '{"token": "mine"}'])
def test_a_users_file_with_the_name_of_one_of_the_roots_is_kept(nights, name, content):
    sources.table(nights.source / "a.csv", range(5))
    storage.write(str(nights.root / name), content.encode())
    done = nights.cli("nightly", nights.recipe)
    assert (done.code, (nights.root / name).read_text()) == (0, content)
    assert ("Move it away" in done.err) == (name == "_history.json")


def test_a_run_whose_parent_was_superseded_publishes_nothing(photos, monkeypatch):
    from tfshard.pipelines import runner

    first = photos.latest.name
    sources.picture(photos.source / "ant/one.png", 1)
    photos.run()
    sources.picture(photos.source / "ant/two.png", 2)
    run = runner.run_here
    monkeypatch.setattr(
        runner, "run_here", lambda *a: ((photos.root / "LATEST").write_text(f"{first}\n"), run(*a))[1]
    )
    assert "was moved while this run worked" in photos.run(code=1)["error"]
    assert photos.latest.name == first


def test_bundles_that_run_twice_change_nothing(photos):
    (photos.source / "ant/ant1.png").unlink()
    sources.picture(photos.source / "ant/new.png", 1)
    assert (
        photos.run("--keep", 1, "--grace", 0, "--", "--direct_runner_bundle_repeat=1")["status"]
        == "published"
    )
    photos.check_against_a_fresh_conversion()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("limit = 5", "nightly cannot use it"),
        ("stratify = true\nfolds = 2", "nightly cannot use it"),
        ("nightly.kep = 2", "Did you mean keep?"),
        ('nightly.grace = "soon"', "such as 90m"),
    ],
)
def test_a_recipe_that_nightly_cannot_follow_is_refused(nights, line, message):
    sources.pictures(nights.source, each=2)
    nights.write(line)
    assert message in nights.run(code=2)["error"]
    assert not nights.root.exists()
