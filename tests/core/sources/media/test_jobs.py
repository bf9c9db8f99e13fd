"""What the built-in decoders share: their processes, long inputs, the user's steps, and missing libraries."""

import ctypes
import importlib.util
import os
import sys
import time
from dataclasses import dataclass

import numpy as np
import pytest

import tfshard
from tests.media import dicom, nifti, numbered_frames, sound, tone, video
from tests.pictures import run, save
from tests.readback import dataset_bytes, rejects_of
from tfshard.core.sources.media import call, routing
from tfshard.core.steps import decoded


@dataclass(frozen=True)
class Faulty(call.MediaCall):
    """Stands for a library that crashes on one file and hangs on another."""

    def _records(self, given, making):
        name = given.features["image/filename"]
        if name == "crash.wav":
            os.abort()
        if name == "hang.wav":
            ctypes.PyDLL(None).sleep(60)
        for record in super()._records(given, making):
            time.sleep(0.1 * (name == "slow.wav"))
            yield record


@dataclass(frozen=True)
class InSmallParts(call.MediaCall):
    def __call__(self, given):
        decoded.PART_BYTES = 5000
        return super().__call__(given)


def stuck(data):
    time.sleep(60)


@pytest.mark.slow
def test_a_crash_or_a_hang_costs_one_input_and_a_long_file_is_no_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(routing, "MediaCall", Faulty)
    save(tmp_path / "in", {f"{name}.wav": sound(tone(2)) for name in ("a", "crash", "hang", "slow")})
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", duration=0.1, hop=0.1, decoder_timeout=1.5)
    assert (data.records, data.inputs.converted) == (40, 2)
    assert [row["reason"] for row in rejects_of(tmp_path / "out")] == [
        "the decoder crashed",
        "the decoder hung",
    ]


def test_a_users_decoder_can_have_a_timeout_too(tmp_path):
    save(tmp_path, {"a.bin": b"1"})
    assert run(tmp_path, decoder=stuck, decoder_timeout=0.1).reasons == ["the decoder hung"]


def test_an_input_of_many_batches_counts_once_and_is_kept_or_lost_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(routing, "MediaCall", InSmallParts)
    broken = sound(np.r_[tone(9), tone(1) * np.nan], subtype="FLOAT")
    save(
        tmp_path,
        {"in/a.wav": sound(tone(3)), "in/b.wav": broken, "in/c.wav": sound(tone(2)), "recipe.toml": ""},
    )
    options = {"source": tmp_path / "in", "output": tmp_path / "root", "duration": 0.25, "hop": 0.25}
    tfshard.nightly(tmp_path / "recipe.toml", **options)
    data = tfshard.open(tmp_path / "root")
    assert (data.inputs.read, data.inputs.converted, data.inputs.rejected) == (3, 2, 1)
    assert [record["audio/offset"] for record in data["train"]] == [
        *range(0, 24000, 2000),
        *range(0, 16000, 2000),
    ]
    (tmp_path / "in/a.wav").unlink()
    tfshard.nightly(tmp_path / "recipe.toml", max_shrink=0.5, **options)
    data = tfshard.open(tmp_path / "root")
    assert (data.records, data.inputs.read, data.inputs.converted) == (8, 2, 1)


def test_the_bytes_are_the_same_where_workers_have_processes(tmp_path, request):
    save(tmp_path / "in", {f"{at}.dcm": dicom(np.full((9, 9), at, np.uint8)) for at in range(6)})
    save(tmp_path / "in", ["2.jpg", "4.png"])
    tfshard.convert(tmp_path / "in", tmp_path / "one", [tfshard.Resize(4)], workers=1)
    started = request.getfixturevalue("in_processes")
    data = tfshard.convert(tmp_path / "in", tmp_path / "two", [tfshard.Resize(4)], workers=2)
    assert started and dataset_bytes(tmp_path / "one") == dataset_bytes(tmp_path / "two")
    assert (data.records, data.features["image/encoded"].dims) == (8, (4, 4, None))


def backwards(record):
    key = next(name for name in ("audio", "video", "volume") if name in record)
    return record | {key: record[key][::-1], "seen": list(record[key].shape)}


@pytest.mark.parametrize(
    ("name", "content", "steps", "shape"),
    [
        ("a.wav", lambda: sound(tone(0.1)), [], [800, 1]),
        ("a.mp4", lambda: video(numbered_frames(3)), [tfshard.Resize(8)], [3, 8, 8, 3]),
        ("a.nii", lambda: nifti(np.arange(24, dtype=np.uint8).reshape(2, 3, 4)), [], [4, 3, 2, 1]),
    ],
)
@pytest.mark.slow
def test_a_users_step_gets_an_array_and_preprocess_replays_it(tmp_path, name, content, steps, shape):
    save(tmp_path / "in", {name: content()})
    plain = tfshard.convert(tmp_path / "in", tmp_path / "plain", steps)
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", [*steps, backwards])
    before, after = (
        next(each["train"].load(supervised=True, label=False).as_numpy_iterator()) for each in (plain, data)
    )
    assert data["train"][0]["seen"].tolist() == shape and np.array_equal(after, before[::-1])
    assert np.array_equal(plain.preprocess(tmp_path / "in" / name), before)
    assert np.array_equal(data.preprocess(content(), steps=[*steps, backwards]), after)


def test_where_and_dedupe_work_on_windows(tmp_path):
    save(tmp_path / "in", {"a.wav": sound(tone(pitch=441)), "b.wav": sound(tone(pitch=441))})
    options = {"duration": 0.25, "hop": 0.25, "where": '"audio/offset" > 0', "dedupe": True}
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", **options)
    assert (data.records, data.inputs.converted, data.inputs.filtered) == (3, 1, 1)


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("a.wav", {"steps": ["clahe"]}, "is for images"),
        ("a.wav", {"quality": 80}, "--quality does not apply to sound files"),
        ("a.mp4", {"steps": [backwards, "clahe"]}, "must come before your own"),
        ("a.mp4", {"format": "video", "mono": True}, "--mono does not apply to videos"),
        ("a.nii", {"image_format": "png"}, "stored as raw values"),
        ("a.jpg", {"fps": 2}, "--fps does not apply to frames"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(tmp_path, name, options, said):
    save(tmp_path, {name: b"unread"})
    with pytest.raises(tfshard.UsageError, match=said):
        run(tmp_path, **options)


@pytest.mark.parametrize(
    ("name", "extra"), [("a.dcm", "dicom"), ("a.nii", "nifti"), ("a.mp3", "audio"), ("a.mkv", "video")]
)
def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch, name, extra):
    save(tmp_path, {name: b"unread"})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(tfshard.UsageError, match=rf"pip install .*'\.(/slim)?\[{extra}\]'"):
        run(tmp_path)


def test_one_heic_file_with_no_library_is_only_a_reject(monkeypatch):
    from tests.media import reason

    monkeypatch.setitem(sys.modules, "pi_heif", None)
    assert reason(None, b"\0\0\0\x18ftypheic") == "no library for HEIC"
