"""The kinds of file that tfshard has decoders for, besides images: how to tell each, and what it needs."""

import re
from dataclasses import dataclass

SIGNATURE_BYTES = 132

# Old DICOM files have no preamble, and start with a tag of the group 2 or 8.
_DICOM = re.compile(
    rb".{128}DICM|[\x02\x08]\0[\0-\x18]\0(?:[A-Z]{2}|.\0\0\0)|\0\x08\0[\0-\x18][A-Z]{2}", re.DOTALL
)
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hev[cxms]|mif1(?!.{0,24}avif)|msf1(?!.{0,24}avis))", re.DOTALL)
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True)
class Kind:
    """Attributes:
    name: Its name under --format.
    noun: What its files are called in a message.
    extra: Installs its `modules`.
    """

    name: str
    noun: str
    endings: tuple[str, ...] = ()
    extra: str = ""
    modules: tuple[str, ...] = ()

    def has_name(self, name: str) -> bool:
        return name.lower().endswith(self.endings)


def _endings(words: str) -> tuple[str, ...]:
    return tuple(f".{word}" for word in words.split())


DICOM = Kind("dicom", "DICOM files", _endings("dcm dicom ima"), "dicom", ("pydicom",))
NIFTI = Kind("nifti", "NIfTI files", _endings("nii.gz nii"), "nifti", ("nibabel",))
AUDIO = Kind(
    "audio",
    "sound files",
    _endings("wav flac mp3 ogg m4a opus oga aac aiff aif"),
    "audio",
    ("soundfile", "soxr", "av"),
)
VIDEO = Kind("video", "videos", _endings("mp4 avi webm mkv mov m4v mpg mpeg"), "video", ("av",))
FRAMES = Kind("frames", "frames")
"""Images, of which each folder is a video."""

KINDS = {kind.name: kind for kind in (DICOM, NIFTI, AUDIO, VIDEO, FRAMES)}


def kind_named_by(name: str) -> Kind | None:
    return next((kind for kind in KINDS.values() if kind.has_name(name)), None)


def is_dicom(head: bytes) -> bool:
    return _DICOM.match(head) is not None


def is_heic(head: bytes) -> bool:
    return _HEIC.match(head) is not None
