"""A user's decoder, through whole jobs."""

import io
import shutil
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfshard
from tests.pictures import decoded, ids_of, run
from tests.plugins import install_example, register
from tests.readback import dataset_bytes, manifest_of, rejects_of
from tests.sources import picture, touched
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.images.batching import BATCH_BYTES

MINE = """\
import io, os
import numpy as np
from PIL import Image

def array(data):
    if data == b"crash":
        os._exit(3)
    return np.load(io.BytesIO(data))

def several(data):
    with np.load(io.BytesIO(data)) as arrays:
        return {**arrays, "note": "read"}

def pillow(data):
    return Image.fromarray(array(data))

def large(data):
    return np.zeros((4, 1000, 1000), np.uint8)

def nothing(data):
    return None

def labelled(data):
    return {"n": 1, "image/class/text": "odd", "image/class/label": 0}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(MINE)


@pytest.fixture
def installed(tmp_path):
    install_example(tmp_path / "site")
    sys.path.insert(0, str(tmp_path / "site"))
    yield
    for name in [name for name in sys.modules if name.startswith("tfshard_example")]:
        del sys.modules[name]


def save(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as stream:
        np.save(stream, array)
    touched(path)
    return array


def scans(shape=(6, 8), dtype=np.uint16):
    random = np.random.default_rng(0)
    names = [f"{kind}/{kind}{number}.scan" for kind in ("ant", "bee") for number in range(3)]
    return {name: save(f"in/{name}", random.integers(0, 200, shape).astype(dtype)) for name in names}


def sound(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(-5, 5, dtype="<i2").tobytes())


def names_in(result):
    return sorted(record["image/filename"] for record in result.records)


def test_class_folders_are_decoded_and_a_bad_file_costs_only_itself(cli):
    arrays = scans()
    Path("in/README.md").write_text("about")
    Path("in/ant/bad.scan").write_bytes(b"")
    Path("in/bee/worse.scan").write_bytes(b"crash")
    outcome = cli("convert", "in", "out", "--decoder", "mine.py:array", "--max-rejected", 2)
    assert outcome.code == 0, outcome.err
    assert "1 other file (README.md)" in outcome.out + outcome.err
    data = tfshard.open("out")
    assert data.classes == ["ant", "bee"] and data.recipe == {"decoder": "mine.py:array"}
    for record in data["train"]:
        np.testing.assert_array_equal(record["image"], arrays.pop(record["image/filename"]), strict=True)
    assert not arrays
    rejects = {each["reason"]: each["detail"] for each in rejects_of("out")}
    assert "mine.py, line 8" in rejects.pop("the decoder raised EOFError")
    assert list(rejects) == ["the decoder crashed"]


def test_arrays_keep_their_type_and_shape_through_iterating_and_load():
    Path("in").mkdir()
    made = [
        {
            "sound": np.linspace(0, 1, 5 + number),
            "volume": np.arange(24 * number, dtype=">i2").reshape(number, 2, 3, 4),
            "image": np.full((2, 3, 5), number, np.float16),
            "wide": np.array([2**32 - number], np.uint32),
            "wider": np.full(number, 2**64 - 1, np.uint64),
            "flags": np.array([[True, False]]),
            "spectrum": np.array([1j * number], np.complex64),
            "scalar": np.array(0.1),
        }
        for number in (1, 2, 3)
    ]
    for number, arrays in enumerate(made):
        np.savez(f"in/{number}.npz", **arrays)
    split = tfshard.convert("in", "out", decoder="mine.py:several")["train"]
    for records in split, split.load(shuffle=False).as_numpy_iterator():
        for record, arrays in zip(records, made, strict=True):
            for name, array in arrays.items():
                native = array.astype(array.dtype.newbyteorder("="))
                np.testing.assert_array_equal(record[name], native, strict=True)
    batch = next(split.load(3, shuffle=False, columns=["volume", "image"]).as_numpy_iterator())
    assert (batch["volume"].shape, batch["image"].shape) == ((3, 3, 2, 3, 4), (3, 2, 3, 5))


@pytest.mark.parametrize("function", ["array", "pillow"])
def test_built_in_steps_give_what_they_give_for_the_same_pixels_in_a_png(function):
    for name, array in scans((20, 30, 3), np.uint8).items():
        Path(f"png/{name}").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(f"png/{name}.png")
    options = {"steps": [tfshard.Resize(8)], "image_format": "png", "shuffle": False}
    ours, theirs = run("in", decoder=f"mine.py:{function}", **options), run("png", **options)
    assert [r["image/encoded"] for r in ours.records] == [r["image/encoded"] for r in theirs.records] != []


def test_a_step_of_ones_own_gets_the_array_and_may_make_a_picture_of_it():
    scans((48,))
    steps = [lambda record: record | {"image": record["image"].reshape(6, 8)}, tfshard.Resize(4)]
    assert run("in", decoder="mine.py:array", steps=steps).features["image/encoded"].dims == (4, 4, 1)
    kept = run("in", decoder="mine.py:array", steps=steps[:1]).features["image"]
    assert (kept.dtype, kept.dims) == ("uint16", (6, 8))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_read_like_its_folder(kind):
    arrays = scans()
    result = run(shutil.make_archive("all", kind, "in"), decoder="mine.py:array")
    assert names_in(result) == sorted(arrays) and result.info.classes.names == ("ant", "bee")


@pytest.mark.parametrize(
    ("source", "options"),
    [("in/list.csv", {}), ("in/list.csv", {"root": "all.zip"}), (["in/list.csv", "in/ant", "in/bee"], {})],
)
def test_a_list_names_the_files(source, options):
    arrays = scans()
    shutil.make_archive("all", "zip", "in")
    Path("in/list.csv").write_text("path,label\n" + "".join(f"{name},{name[0]}\n" for name in arrays))
    result = run(source, decoder="mine.py:array", **options)
    assert sorted(record["image"] for record in result.records) == sorted(
        a.tobytes() for a in arrays.values()
    )
    assert result.info.classes.names == ("a", "b")


@pytest.mark.parametrize("options", [{}, {"root": "all.zip"}, {"root": "."}])
def test_the_names_in_a_list_may_lack_the_extension_that_files_gives(options):
    arrays = scans()
    shutil.make_archive("all", "zip", "in")
    Path("in/list.csv").write_text("id,label\n" + "".join(f"{name[:-5]},{name[0]}\n" for name in arrays))
    result = run("in/list.csv", decoder="mine.py:array", files="*.scan", **options)
    assert sorted(r["image"] for r in result.records) == sorted(a.tobytes() for a in arrays.values())


def test_a_list_may_name_masks_of_the_same_kind_and_no_file_outside_files():
    for name in "a.scan", "b.scan", "c.other", "m.scan":
        save(name, np.ones((2, 6, 8), np.int8))
    Path("list.csv").write_text("volume,mask\na.scan,m.scan\nb.scan,m.scan\nc.other,m.scan\n")
    result = run("list.csv", decoder="mine.py:array", files="*.scan")
    assert result.features["image/mask"].dims == (2, 6, 8) and len(result.records) == 2
    assert [each["reason"] for each in result.rejects] == ["not among --files"]


@pytest.mark.parametrize("options", [{}, {"files": "*.scan"}])
def test_an_image_file_is_the_mask_of_a_decoded_picture(options):
    save("in/images/a.scan", np.ones((6, 8), np.float32))
    Path("in/masks").mkdir()
    Image.fromarray(mask := np.eye(6, 8, dtype=np.uint8)).save("in/masks/a.png")
    result = run("in", decoder="mine.py:array", **options)
    assert result.info.notes == ("paired 1 image with masks",)
    assert (decoded(result.records[0]["image/segmentation/class/encoded"]).squeeze() == mask).all()


def test_a_volume_takes_a_mask_of_its_own_kind():
    for name, depth in ("a", 2), ("b", 3):
        save(f"in/{name}.scan", np.ones((2, 6, 8), np.float32))
        save(f"truth/{name}.scan", np.ones((depth, 6, 8), np.int8))
    result = run("in", decoder="mine.py:array", mask_folder="truth")
    assert (result.features["image/mask"].dtype, result.features["image/mask"].dims) == ("int8", (2, 6, 8))
    assert [each["reason"] for each in result.rejects] == ["mask and image differ in size"]


def test_files_chooses_among_images_without_a_decoder():
    for name in "ant/1_left.png", "ant/1_right.png", "bee/2_left.png":
        picture(Path("in", name), 0)
    for number in range(9):
        Path(f"in/{number}.csv").write_text("a,b\n1,2\n")
    assert names_in(run("in", files="*_left.png")) == ["ant/1_left.png", "bee/2_left.png"]
    assert names_in(run("in", files="bee/*")) == ["bee/2_left.png"]


def test_batches_are_bounded_by_what_small_files_become():
    scans()
    source = open_source(Recipe.of({"source": "in", "decoder": "mine.py:large"}))
    batches = source.reader(list(source.refs()))
    sizes = [sum(record["image"].nbytes for record in batch.records()) for batch in batches]
    assert sum(sizes) == 24_000_000 and max(sizes) <= BATCH_BYTES


def test_a_decoder_may_give_the_classes_but_not_replace_those_of_the_source():
    scans()
    assert tfshard.convert("in/ant", "out", decoder="mine.py:labelled").classes == ["odd"]
    assert {each["reason"] for each in run("in", decoder="mine.py:labelled").rejects} == {
        "a feature is given twice"
    }
    assert "gave NoneType" in run("in", decoder="mine.py:nothing").rejects[0]["detail"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--decoder", "mine.py:aray"], "has no function aray. Did you mean array?"),
        (["--decoder", "nifti"], "there is no decoder 'nifti'"),
        (["--decoder-version", "1"], "is the version of --decoder"),
        (["--decoder", "mine.py:array", "--files", "*.x"], "there are no files like *.x in"),
        (["--decoder", "mine.py:array", "--format", "csv"], "--decoder does not apply to"),
        (["--files", "*.csv"], "give a glob as the source"),
    ],
)
def test_a_wrong_request_is_refused(cli, words, message):
    scans()
    Path("in/a.csv").write_text("a,b\n1,2\n")
    outcome = cli("convert", "in", "out", *words)
    assert outcome.code == 2 and message in outcome.err


def test_nightly_reuses_work_only_under_the_same_version(monkeypatch, tmp_path):
    scans()
    Path("r.toml").write_text(
        'source = "in"\noutput = "root"\ndecoder = "mine.py:array"\nfiles = ["*.scan"]\n'
    )
    monkeypatch.chdir("in")
    recipe = tmp_path / "r.toml"
    tfshard.nightly(recipe, decoder_version=1)
    save("ant/new.scan", np.ones((2, 2), np.uint16))
    night = tfshard.nightly(recipe, decoder_version=1)
    assert (night["added"], night["unchanged"], night["rebuilt"]) == (1, 6, False)
    assert sorted(r["image"].shape for r in tfshard.open(tmp_path / "root")["train"]) == [
        (2, 2),
        *[(6, 8)] * 6,
    ]
    assert tfshard.nightly(recipe)["reason"] == "the recipe changed: decoder_version"
    assert "the decoder declares no version" in tfshard.nightly(recipe)["reason"]


@pytest.mark.parametrize("shape", [(48,), (6, 8), (5, 6, 7), (6, 8, 3), (2, 3, 4, 5)])
def test_a_preview_shows_arrays_of_any_rank(shape):
    from tfshard.report.preview import preview

    scans(shape, np.uint8)
    assert preview(Recipe.of({"source": "in", "decoder": "mine.py:array"})).estimate.records == 6


def test_preprocess_runs_the_decoder_or_refuses():
    scans((20, 30))
    data = tfshard.convert("in", "out", [tfshard.Resize(8)], decoder="mine.py:array")
    record = data["train"][0]
    path, stored = f"in/{record['image/filename']}", record["image/encoded"]
    np.testing.assert_allclose(data.preprocess(path, decoder="mine.py:array"), stored / 257, rtol=1e-6)
    with pytest.raises(tfshard.UsageError, match=r"made with the decoder mine\.py:array"):
        data.preprocess(path)
    with pytest.raises(tfshard.UsageError, match="would give other pixels"):
        data.preprocess(path, decoder="mine.py:pillow")


@pytest.mark.slow
def test_workers_that_plan_give_the_same_bytes_with_an_object_of_a_script(planned_by_workers):
    class Scaled(tfshard.Decoder):
        files, version = ("*.SCAN",), "2"

        def __init__(self, factor):
            self.factor = factor

        def decode(self, data):
            return np.load(io.BytesIO(data)) * self.factor

    scans()
    Path("in/notes.txt").write_text("left out")
    tfshard.convert("in", "local", decoder=Scaled(2))
    tfshard.convert("in", "planned", decoder=Scaled(2), **planned_by_workers)
    assert dataset_bytes("local") == dataset_bytes("planned")
    recipe = manifest_of("local")["recipe"]
    assert recipe["decoder_version"] == "2"
    assert (
        recipe == Recipe.of({"decoder": Scaled(2)}).to_json() != Recipe.of({"decoder": Scaled(3)}).to_json()
    )
    assert "secret" not in str(Recipe.of({"decoder": Scaled("secret")}).to_json())


def test_an_installed_decoder_takes_only_what_tfshard_cannot_read(installed):
    for number in range(4):
        picture(Path(f"photos/{number}.png"), number)
        sound(f"sounds/{number}.wav" if number else "sounds/nameless")
    sound("photos/voice.wav")
    picture(Path("sounds/cover.png"), 0)
    assert names_in(run("photos")) == ["0.png", "1.png", "2.png", "3.png"]
    assert "tfshard_example.wav" not in sys.modules
    assert names_in(run("sounds")) == ["1.wav", "2.wav", "3.wav", "nameless"]
    assert names_in(run("photos", decoder="wav")) == ["voice.wav"]
    before = ids_of("photos")
    sound("photos/disguised.heic")
    assert [r["rate"] for r in run("photos").records if r["rate"]] == [8000]
    assert before.items() < ids_of("photos").items()


def test_a_broken_decoder_is_named_where_it_might_have_helped_and_breaks_nothing_else(cli, tmp_path):
    register("site", "broken", "[tfshard.decoders]\nbad = no_such_module:Bad\n")
    sys.path.insert(0, str(tmp_path / "site"))
    picture(Path("photos/1.png"), 0)
    scans()
    assert len(run("photos").records) == 1
    for words in [], ["--decoder", "bad"]:
        outcome = cli("convert", "in", "out", *words)
        assert outcome.code == 2 and "from broken, is broken" in outcome.err
