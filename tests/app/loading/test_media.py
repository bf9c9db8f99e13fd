"""Sound, clips and volumes in `load`, and in the commands that show records."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile

import tfshard
from tests.app.report import pages
from tests.media import nifti, numbered_frames, sound, tone, video
from tests.pictures import save

STILL = np.random.default_rng(0).integers(3, size=(16, 12, 1), dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    for count, label in ((2, "a"), (4, "b")):
        mask = np.repeat(STILL, count, axis=2)
        files = {
            f"in/audio/{label}/{count}.wav": sound(tone(count / 100)),
            f"in/video/{label}/{count}.mp4": video(
                [numbered_frames(50)[-1]] * count, codec="libx264", qp="0"
            ),
            f"in/volume/images/{count}.nii": nifti(mask.astype(np.int16) * 1000 - 1000),
            f"in/volume/masks/{count}.nii": nifti(mask),
        }
        save(folder, files)
    for name in ("audio", "video", "volume"):
        tfshard.convert(folder / "in" / name, folder / name, shuffle=False)
    for name in ("video", "volume"):
        tfshard.convert(folder / "in" / name, folder / f"{name} sequence", shuffle=False, layout="sequence")
    return folder


SHAPES = {
    "audio": ("float32", 160, (1,)),
    "video": ("uint8", 2, (48, 64, 3)),
    "video sequence": ("uint8", 2, (48, 64, 3)),
    "volume": ("int16", 2, (12, 16, 1)),
    "volume sequence": ("int16", 2, (12, 16, 1)),
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_comes_in_its_type_and_shape_padded_or_ragged_with_no_python(folder, name):
    split, key, (dtype, short, rest) = tfshard.open(folder / name)["train"], name.split()[0], SHAPES[name]
    batches = split.load(2, with_mask=True)
    batch = next(batches.as_numpy_iterator())
    assert (batch[key].dtype, batch[key].shape) == (dtype, (2, 2 * short, *rest))
    assert not batch[key][0, short:].any()
    assert batch[f"{key}/present"].reshape(2, -1).sum(1).tolist() == [short, 2 * short]
    assert b"PyFunc" not in batches._as_serialized_graph().numpy()
    assert next(iter(split.load(2, ragged=True)))[key].row_lengths().numpy().tolist() == [short, 2 * short]
    assert next(iter(split.load(2, supervised=True)))[0].shape == batch[key].shape


@pytest.mark.parametrize("name", ["audio", "video", "video sequence", "volume"])
def test_the_printed_program_decodes_as_load_does(folder, cli, name):
    program = {"__name__": "printed"}
    exec(cli("inspect", folder / name, "--code").out, program)
    key = name.split()[0]
    theirs = next(iter(program["load"]()))[{"audio": "audio/encoded", "video": "video/frames"}.get(key, key)]
    assert np.array_equal(theirs, next(iter(tfshard.open(folder / name)["train"].load()))[key])


def test_augment_treats_a_clip_as_one(folder):
    augment = tfshard.Augment(flip=True, crop=0.3, rotate=30, brightness=0.5, contrast=0.3, hue=0.2)
    split = tfshard.open(folder / "video")["train"]
    clips = [each["video"].numpy() for each in split.load(augment=augment, image_size=20, epochs=3, seed=1)]
    assert all(clip.shape[1:] == (20, 20, 3) and (clip == clip[0]).all() for clip in clips)
    assert len({clip[0].tobytes() for clip in clips}) == 6


@pytest.mark.parametrize("kind", ["built-in", "keras"])
def test_a_volume_and_its_mask_move_together(folder, kind):
    import keras

    own = (
        tfshard.Augment(flip=True, flip_vertical=True)
        if kind == "built-in"
        else keras.layers.RandomFlip(seed=1)
    )
    seen = set()
    for volume, mask in tfshard.open(folder / "volume")["train"].load(
        supervised=True, augment=own, epochs=6, seed=1
    ):
        assert np.array_equal(volume, mask * 1000 - 1000) and np.all(mask == mask[0])
        seen.add(mask[0].numpy().tobytes())
    assert len(seen) > 1


def test_head_and_inspect_describe_them(folder, cli, tmp_path):
    def first(name):
        return json.loads(cli("head", folder / name, "-n", 1, "--images", tmp_path).out)

    assert (
        first("audio")["audio/encoded"].items()
        >= {"format": "wav", "shape": [160, 1], "sample_rate": 8000}.items()
    )
    assert first("video sequence")["video/frames"]["shape"] == [2, 48, 64, 3]
    assert first("volume")["volume"]["shape"] == [2, 12, 16, 1]
    assert {path.suffix for path in tmp_path.iterdir()} == {".wav", ".jpg", ".png"}
    assert "WAV sound float32 ?x1 at 8,000 Hz" in cli("inspect", folder / "audio").out


@pytest.mark.parametrize("name", ["audio", "video", "volume"])
@pytest.mark.parametrize("command", ["report", "preview"])
def test_pages_show_strips_and_sound_that_plays(folder, cli, tmp_path, monkeypatch, name, command):
    monkeypatch.chdir(tmp_path)
    words = (
        ["report", folder / name, "-o", "a.html"]
        if command == "report"
        else ["convert", folder / "in" / name, "--preview"]
    )
    assert cli(*words).code == 0
    parser = pages._Parser()
    parser.feed(next(tmp_path.glob("*.html")).read_text())
    figures = parser.tree.close().findall(".//figure")
    assert len(figures) == 2
    if name == "audio":
        played = (base64.b64decode(each.find(".//audio").get("src").partition(",")[2]) for each in figures)
        assert sorted(len(soundfile.read(io.BytesIO(each))[0]) for each in played) == [160, 320]
    else:
        assert sorted(len(each.findall(".//div[@class='scene']")) for each in figures) == [2, 4]


def test_a_caption_numbers_a_slice_and_never_spells_out_a_mask(folder, cli, tmp_path):
    def captions(dataset):
        page = tmp_path / f"{dataset.name}.html"
        assert cli("report", dataset, "-o", page).code == 0
        parser = pages._Parser()
        parser.feed(page.read_text())
        return parser.tree.close().findall(".//figcaption")

    assert [each.find("b") for each in captions(folder / "volume")] == [None, None]
    tfshard.convert(folder / "in/volume", tmp_path / "slices", slices="axial")
    places = sorted(each.find("small").text.split(" · ")[-1] for each in captions(tmp_path / "slices"))
    assert places == [f"slice {at}" for at in (0, 0, 1, 1, 2, 3)]


@pytest.mark.parametrize("name", ["audio", "video", "volume"])
def test_they_stay_what_they_are_through_a_reshard_with_a_filter(folder, tmp_path, name):
    before = tfshard.open(folder / name)
    after = tfshard.reshard(folder / name, tmp_path / "out", where="\"image/filename\" LIKE '%2%'")
    assert np.array_equal(*(next(iter(each["train"].load()))[name] for each in (before, after)))
