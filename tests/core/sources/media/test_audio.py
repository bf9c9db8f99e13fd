import io
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import soxr

import tfshard
from tests.media import made, numbered_frames, reason, sound, tone, video
from tests.pictures import run, save
from tfshard.core.media.audio import decoding

FORMATS = [
    ("WAV", None),
    ("WAV", "PCM_24"),
    ("FLAC", None),
    ("MP3", None),
    ("OGG", None),
    ("OGG", "OPUS"),
    ("M4A", None),
]


def samples_of(record):
    return soundfile.read(io.BytesIO(record["audio/encoded"]), dtype="float32", always_2d=True)[0]


@pytest.mark.parametrize(("format", "subtype"), FORMATS)
def test_every_format_becomes_a_wav_that_tensorflow_reads_and_a_cut_file_is_rejected(format, subtype):
    import tensorflow as tf

    given = tone(3, 16000, channels=2)
    data = sound(given, 16000, format, subtype)
    record = made("audio", data).only
    samples, rate = tf.audio.decode_wav(record["audio/encoded"])
    assert rate == record["audio/sample_rate"] == 16000
    assert 0 <= len(samples) - len(given) < (1024 if format == "M4A" else 1)
    assert np.abs(samples[: len(given)] - given).mean() < (1e-4 if format in ("WAV", "FLAC") else 0.03)
    assert reason("audio", data[: len(data) * 2 // 3]) == "damaged or truncated audio"


def test_spoken_digits_keep_every_sample_and_resample_as_soxr_does(shared_data, tmp_path):
    folder = shared_data / "audio/digits"
    data = tfshard.convert(folder, tmp_path / "out", group_by=r"_(\w+)_", folds=2)
    assert data.records == 120
    for record in (record for split in data.values() for record in split.load().as_numpy_iterator()):
        theirs = soundfile.read(folder / record["image/filename"].decode(), dtype="float32", always_2d=True)[
            0
        ]
        assert np.array_equal(record["audio"], theirs)
    path = folder / "0_george_0.wav"
    ours = samples_of(made("audio", path.read_bytes(), sample_rate=16000).only)
    assert (
        np.abs(ours - soxr.resample(soundfile.read(path, always_2d=True)[0], 8000, 16000)).max() < 1 / 32768
    )


@pytest.mark.parametrize("seed", range(60))
def test_windows_cover_the_sound_whatever_the_blocks(seed, monkeypatch):
    draw = random.Random(seed)
    count, length, hop = draw.randint(1, 90), draw.randint(1, 30), draw.choice([None, *range(1, 40)])
    monkeypatch.setattr(decoding, "_BLOCK", draw.randint(1, 50))
    given = np.arange(1, count + 1, dtype=np.int16)[:, None]
    records = made("audio", sound(given, 1000), duration=length / 1000, hop=hop and hop / 1000).records
    starts = [at for at in range(0, count, hop or count) if not at or at - hop + length < count]
    assert [record.get("audio/offset", 0) for record in records] == starts
    for start, record in zip(starts, records, strict=True):
        own = given[start : start + length, 0].tolist()
        assert (samples_of(record)[:, 0] * 32768).tolist() == own + [0] * (length - len(own))
        assert record["audio/length"] == len(own)


def test_mono_is_the_mean_and_every_loss_is_counted():
    given = tone(channels=2)
    assert np.abs(samples_of(made("audio", sound(given), mono=True).only)[:, 0] - given.mean(1)).max() < 1e-4
    repairs = made("audio", sound(given * 3, subtype="FLOAT"), duration=0.5).repairs
    assert [word in " ".join(repairs) for word in ("clipped", "16 bits", "cut off")] == [True] * 3


def test_a_bad_file_has_its_true_reason():
    assert reason("audio", b"") == "empty file"
    assert reason("audio", b"<html>not found</html>") == "not audio"
    assert reason("audio", sound(tone(0))) == "no samples"
    assert reason("audio", sound(tone() * np.nan, subtype="FLOAT")) == "samples that are not numbers"
    assert reason("audio", video(numbered_frames(2))) == "no audio"
    assert reason("audio", sound(tone()), max_samples=7999) == "too many samples"
    assert reason("audio", sound(tone()), max_samples=7999, duration=0.5, hop=0.5) is None


def test_a_playlist_under_the_name_of_a_sound_opens_no_other_file(tmp_path):
    save(tmp_path, {"own.wav": sound(tone())})
    assert reason("audio", f"ffconcat version 1.0\nfile {tmp_path}/own.wav\n".encode()) == "not audio"


LISTS = {
    "beside": {"a.txt": "1 2 3 4", "b.txt": "two"},
    "list.csv": {"list.csv": "path,transcript\na.wav,1 2 3 4\nb.wav,two\n"},
    "described": {"metadata.csv": "file_name,transcript\na.wav,1 2 3 4\nb.wav,two\n"},
}


@pytest.mark.parametrize("case", LISTS)
def test_transcripts_come_from_a_list_or_from_files_beside_the_sound(tmp_path, case):
    save(tmp_path, {"a.wav": sound(tone(0.1)), "b.wav": sound(tone(0.2))} | LISTS[case])
    result = run(tmp_path / case if case.endswith("csv") else tmp_path)
    assert result.by("transcript", "audio/length") == {800: "1 2 3 4", 1600: "two"} and not result.warnings


def test_names_may_lack_their_ending_and_a_list_of_absent_files_stays_a_table(tmp_path):
    save(
        tmp_path,
        {"wavs/a.wav": sound(tone(0.1)), "ids.csv": "id,text\na,one\n", "other.csv": "name,n\nx.wav,1\n"},
    )
    assert run(tmp_path / "ids.csv", format="audio").only["audio/length"] == 800
    assert run(tmp_path / "other.csv").only["name"] == "x.wav"


def test_sound_in_parquet_is_decoded_when_it_is_asked_for(tmp_path):
    pq.write_table(
        pa.table({"audio": [{"bytes": sound(tone(), format="FLAC"), "path": "a.flac"}]}),
        tmp_path / "a.parquet",
    )
    assert run(tmp_path / "a.parquet", sample_rate=4000).only["audio/length"] == 4000


def test_several_rates_get_a_warning_and_sound_among_images_names_its_format(cli, tmp_path):
    save(tmp_path / "in", {"a.wav": sound(tone()), "b.wav": sound(tone(channels=2), 16000)})
    said = cli("convert", tmp_path / "in", tmp_path / "out").err
    assert "--sample-rate" in said and "--mono" in said
    save(tmp_path / "in", ["x.jpg", "y.jpg"])
    result = run(tmp_path / "in")
    assert len(result.records) == 2 and "--format audio" in result.warnings
