"""Inputs for the benchmarks of DICOM, sound, video and large rasters, made from the public test data."""

import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import image_inputs
from benchmarks.measure import DATA
from benchmarks.scale import cached

_DISTINCT = 20


def _linked(folder: Path, originals: list[Path], count: int) -> None:
    for at in range(count):
        (folder / f"kind{at % 4}").mkdir(exist_ok=True)
        original = originals[at % len(originals)]
        os.link(original, folder / f"kind{at % 4}" / f"{at}{original.suffix}")
    for original in originals:
        original.unlink()


def radiographs(count: int) -> Path:
    """2048 x 2048 at 12 bits, uncompressed, with a window: the green of a fundus photograph, and noise."""
    import pydicom

    def make(folder: Path) -> None:
        originals, random = [], np.random.default_rng(0)
        for at, path in enumerate(image_inputs.full_size_fundus()):
            green = np.asarray(Image.open(path).resize((2048, 2048)))[..., 1].astype(np.uint16)
            data = pydicom.Dataset()
            data.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
            data.set_pixel_data(
                green * 15 + random.integers(64, size=green.shape, dtype=np.uint16), "MONOCHROME2", 12
            )
            data.RescaleSlope, data.RescaleIntercept, data.WindowCenter, data.WindowWidth = 1, 0, 1500, 3000
            originals.append(folder / f"{at}.dcm")
            data.save_as(originals[-1], enforce_file_format=True)
        _linked(folder, originals, count)

    return cached(f"radiographs-{count}", make)


def speech(count: int) -> Path:
    """Ten seconds of spoken digits each, as FLAC at 44.1 kHz."""
    import soundfile
    import soxr

    def make(folder: Path) -> None:
        digits = np.concatenate([soundfile.read(path)[0] for path in sorted(DATA.glob("audio/digits/*.wav"))])
        sound, originals = (
            soxr.resample(digits * 0.8, 8000, 44100),
            [folder / f"{at}.flac" for at in range(_DISTINCT)],
        )
        for at, path in enumerate(originals):
            soundfile.write(path, sound[at * 88200 :][:441000], 44100)
        _linked(folder, originals, count)

    return cached(f"speech-{count}", make)


def videos(count: int) -> Path:
    def make(folder: Path) -> None:
        originals = [folder / path.name for path in sorted(DATA.glob("video/*.mp4"))]
        for path in originals:
            path.write_bytes((DATA / "video" / path.name).read_bytes())
        _linked(folder, originals, count)

    return cached(f"videos-{count}", make)


def hour_of_video() -> Path:
    """The packets of a clip of 1280 x 720, again and again."""
    import av

    def make(folder: Path) -> None:
        with av.open(str(folder / "hour.mp4"), "w") as target:
            start, track, unit = 0, None, Fraction()
            while start * unit < 3600:
                with av.open(str(DATA / "video/bigbuckbunny.mp4")) as source:
                    own: Any = source.streams.video[0]
                    track, unit = track or target.add_stream_from_template(own), Fraction(own.time_base)
                    packets: list[Any] = [packet for packet in source.demux(own) if packet.size]
                    length = max(packet.pts + packet.duration for packet in packets)
                    for packet in packets:
                        packet.pts, packet.dts, packet.stream = packet.pts + start, packet.dts + start, track
                        target.mux(packet)
                start += length

    return cached("hour-of-video", make) / "hour.mp4"


def large_raster(side: int) -> Path:
    """Four bands of 16 bits, in compressed tiles, each of them the same piece of an aerial photograph."""
    import tifffile

    def make(folder: Path) -> None:
        tile = tifffile.imread(DATA / "rasters/trees/OSBS_029.tif")[:256, :256, [0, 1, 2, 1]] * np.uint16(16)

        def tiles() -> Iterator[Any]:
            yield from (tile for _ in range((side // 256) ** 2))

        layout: Any = {
            "photometric": "minisblack",
            "planarconfig": "contig",
            "tile": (256, 256),
            "bigtiff": True,
        }
        tifffile.imwrite(
            folder / "raster.tif",
            tiles(),
            shape=(side, side, 4),
            dtype=tile.dtype,
            compression="zstd",
            **layout,
        )

    return cached(f"raster-{side}", make) / "raster.tif"
