"""Small DICOM, NIfTI, sound and video files, and decoding them in the test's own process."""

import io
from fractions import Fraction

import numpy as np

from tests.golden.sources import write
from tests.pictures import Result
from tfshard.core.base.errors import Rejected
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.media.kinds import KINDS
from tfshard.core.sources.media.call import MediaCall
from tfshard.core.sources.media.inputs import MediaInput
from tfshard.core.sources.media.making import MediaSettings
from tfshard.core.sources.media.routing import first_steps


def made(kind, files, masks=(), **options):
    """What the decoder stores of one input. Raises Rejected."""
    recipe = Recipe.of(options)
    groups = recipe.pictures, recipe.volumes, recipe.audio, recipe.video
    settings = MediaSettings(
        KINDS.get(kind), *groups, first_steps(recipe.steps, recipe.pictures), stores=True
    )
    given = MediaInput({"image": files if isinstance(files, list) else [files]}, list(masks), {})
    if isinstance(decoded := MediaCall(settings)(given), Exception):
        raise decoded
    records = [record for part in decoded.parts() for record in part]
    return Result(None, records, repairs=decoded.notes.repairs, features=decoded.notes.declared)


def reason(kind, files, masks=(), **options):
    try:
        made(kind, files, masks, **options)
    except Rejected as why:
        return why.reason
    return None


def volume_in(result, name="volume", at=0):
    record = result.records[at]
    return np.frombuffer(record[name], result.features[name].dtype).reshape(record[f"{name}/shape"])


def dicom(pixels, colours="MONOCHROME2", **tags):
    import pydicom

    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
    data.set_pixel_data(
        np.asarray(pixels), colours, 8 * np.asarray(pixels).itemsize, generate_instance_uid=False
    )
    for keyword, value in tags.items():
        setattr(data, keyword, value)
    data.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def dicom_slice(pixels, height, series="1.2.5", axes=(1, 0, 0, 0, 1, 0), **tags):
    place = {"ImagePositionPatient": [0, 0, height], "ImageOrientationPatient": list(axes)}
    return dicom(pixels, **{"SeriesInstanceUID": series, "PixelSpacing": [0.5, 0.75]} | place | tags)


def nifti(values, affine=None, packed=True):
    import gzip

    import nibabel

    data = nibabel.Nifti1Image(
        values, np.diag([1.0, 2, 3, 1]) if affine is None else affine, dtype=values.dtype
    )
    return gzip.compress(data.to_bytes(), mtime=0) if packed else data.to_bytes()


def tone(seconds=1.0, rate=8000, pitch=440, channels=1):
    times = np.arange(round(seconds * rate))[:, None] / rate
    return (0.5 * np.sin(2 * np.pi * pitch * (1 + np.arange(channels)) * times)).astype(np.float32)


def sound(samples, rate=8000, format="WAV", subtype=None):
    import soundfile

    stream = io.BytesIO()
    if format != "M4A":
        soundfile.write(stream, samples, rate, subtype, format=format)
        return stream.getvalue()
    import av

    with av.open(stream, "w", "mp4") as container:
        layout = ("mono", "stereo")[samples.shape[1] - 1]
        track = container.add_stream("aac", rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", layout)
        frame.rate, frame.pts = rate, 0
        container.mux([*track.encode(frame), *track.encode()])
    return stream.getvalue()


def numbered_frames(count, height=48, width=64):
    """Frame n is as bright as 2n, but for a white corner at the top left and some noise at the bottom."""
    frames = (
        np.zeros((count, height, width, 3), np.uint8)
        + 2 * np.arange(count, dtype=np.uint8)[:, None, None, None]
    )
    frames[:, :8, :16] = 255
    frames[:, -8:] = np.random.default_rng(0).integers(256, size=(count, 8, width, 3))
    return frames


def video(frames, container="mp4", codec="libx264", rate=10, times=None, turn=None, target=None, **options):
    """`times` are in milliseconds, and `turn` is what PyAV's `set_display_rotation` takes."""
    import av

    stream, frames = target or io.BytesIO(), iter(frames)
    first, unit = next(frames), Fraction(1, 1000 if times else rate)
    early_index = {"movflags": "faststart"} if target and container == "mp4" else {}
    with av.open(stream, "w", container, options=early_index) as file:
        track = file.add_stream(
            codec, rate, {name.replace("_", "-"): value for name, value in options.items()}
        )
        encoder = track.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", unit, 1
        if turn:
            track.set_display_rotation(*turn)
        for at, pixels in enumerate([first, *frames]):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = times[at] if times else at, unit
            file.mux(track.encode(frame))
        file.mux(track.encode())
    return None if target else stream.getvalue()


def _class_folders(ending, content):
    def build(folder, samples):
        for sample in samples:
            write(folder / sample.label / f"{sample.stem}{ending}", content(sample))
        return folder

    return build


dicom_folders = _class_folders("", lambda sample: dicom(sample.pixels))
nifti_folders = _class_folders(".nii.gz", lambda sample: nifti(np.stack([sample.pixels] * 2, -1)))
audio_folders = _class_folders(".wav", lambda sample: sound(tone(0.01, pitch=100 + sample.number)))
video_folders = _class_folders(
    ".mp4", lambda sample: video([np.dstack([sample.pixels] * 3)] * 2, codec="mpeg4")
)


def frame_folders(folder, samples):
    for sample in samples:
        for number in (1, 2):
            write(folder / sample.label / sample.stem / f"{number}{sample.name[-4:]}", sample.image)
    return folder
