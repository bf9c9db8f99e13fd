"""DICOM, sound, video, large rasters and lists of URLs."""

import json
import sys
from collections.abc import Iterator

from benchmarks import media_inputs
from benchmarks.measure import DATA, converted, peer_python, run
from benchmarks.results import Cell, Table, ratio, whole

_URLS = 12_000


def decoding() -> Iterator[Table]:
    jobs = {
        "DICOM to 512 px": ("dicom", media_inputs.radiographs, 1200, 84, ("--resize", 512)),
        "FLAC to 16 kHz": ("audio", media_inputs.speech, 4000, 300, ("--sample-rate", 16000)),
        "16 frames at 224 px": ("video", media_inputs.videos, 180, 30, ("--frames", 16, "--resize", 224)),
    }
    rows: list[list[Cell]] = []
    for name, (kind, make, count, some, flags) in jobs.items():
        source = make(count)
        done = converted(source, *flags)
        assert json.loads(done.stdout)["records"] == count
        peers = (
            float(run(sys.executable, "-m", "benchmarks.media_peers", kind, job, source, some).stdout)
            for job in ("1", "2", "decode")
        )
        rate = count / done.seconds
        rows.append(
            [name, ratio(rate), *(ratio(rate / each) for each in peers), whole(done.peak_bytes / 1e6)]
        )
    header = ("job", "files/s", "over the script", "over it on 2 processes", "over decoding alone", "peak MB")
    yield Table("media", header, rows)


def memory() -> Iterator[Table]:
    hour, raster = media_inputs.hour_of_video(), media_inputs.large_raster(20_480)
    jobs = {
        "an hour of video, `--frames 16`": (hour, "--frames", 16),
        "an hour of video, `--fps 2 --clip-frames 16`": (hour, "--fps", 2, "--clip-frames", 16),
        "a raster of 3.4 GB, `--tile 512`": (raster, "--tile", 512),
    }
    rows: list[list[Cell]] = []
    for name, words in jobs.items():
        done = converted(*words)
        summary = json.loads(done.stdout)
        rows.append([name, summary["records"], round(summary["bytes"] / 1e6), whole(done.peak_bytes / 1e6)])
    yield Table("long inputs", ("input", "records", "MB written", "peak MB"), rows)


def downloading() -> Iterator[Table]:
    python = peer_python("img2dataset", "img2dataset", "tensorflow", "tensorflow-io")
    done = run(sys.executable, "-m", "benchmarks.media_web", DATA / "photos", _URLS, python, offline=True)
    ours, theirs, peak = json.loads(done.stdout)
    row = [whole(ours), whole(theirs), ratio(ours / theirs), whole(peak / 1e6)]
    yield Table(
        "downloading", ("tfshard, files/s", "img2dataset, files/s", "ratio", "tfshard's peak MB"), [row]
    )
