import pytest

from tfshard.core.index import listing
from tfshard.core.index.listing import (
    FileBatch,
    Listed,
    Listing,
    Location,
    NoSource,
    glance_at,
    list_places,
    locate,
)
from tfshard.core.index.local_flow import start_on, value_of
from tfshard.core.index.workers import Workers
from tfshard.core.storage import File


def sample_of(files, batches):
    places = start_on(Workers(2))([Listing(None, "/in")])
    parts = places.flow(lambda _: (FileBatch(0, files[at::batches]) for at in range(batches)))
    return value_of(Listed.of(places, parts).sample)[0]


def test_a_sample_has_rare_kinds_and_whole_pairs_however_the_files_were_batched(monkeypatch):
    monkeypatch.setattr(listing, "SAMPLED_FILES", 100)
    names = [
        f"{folder}/{at}.{kind}"
        for at in range(900)
        for folder, kind in (("images", "jpg"), ("labels", "txt"))
    ]
    files = [File(f"/in/{name}", name, len(name), "") for name in [*names, "data.yaml"]]
    sample = sample_of(files, 1)
    assert sample == sample_of(files[::-1], 37)
    assert len(sample.files) + sample.more == len(files) and len(sample.files) < 120
    found = {file.name for file in sample.files}
    assert "data.yaml" in found
    assert sum(f"images/{at}.jpg" in found and f"labels/{at}.txt" in found for at in range(900)) >= 49


def test_a_launchers_glance_at_a_small_folder_is_the_workers_sample(tmp_path):
    for name in ("a/1.png", "a/.hidden", "b/2.png", "b/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    for target, count in ((tmp_path, 3), (tmp_path / "*/*.png", 2)):
        place = locate(Location(str(target)))
        assert [glance_at(place)] == value_of(list_places(start_on(Workers())([place])).sample)
        assert (len(glance_at(place).files), glance_at(place).more) == (count, 0)
    with pytest.raises(NoSource, match="there are no files"):
        glance_at(locate(Location(f"{tmp_path}/*.csv")))
