"""What the names of folders and files say of a picture: that it is an input, a mask, or something a tool has made."""

import re
from typing import Literal

from tfshard.core.index.counts import storable_text
from tfshard.core.index.split_names import IMAGES
from tfshard.core.media.kinds import NIFTI
from tfshard.core.sources.images import names

Role = Literal["image", "mask", "extra"]

_MASK_WORDS = (
    r"masks?|labels?|annotations?|annot|segmentations?|segmentationclass|trimaps|gt|ground[ _-]?truth"
)
_MASK_FOLDER = re.compile(
    rf"(.*[ _-])?({_MASK_WORDS}|manual)([ _-]?\d+|[ _-](train|val|test|png|semantic|dir)\w*)?|gt(Fine|Coarse)"
    r"|(train|val|test)annot|SegmentationClass(Aug|PNG)|ann_dir|labelsT[rs]",
    re.IGNORECASE,
)
_EXTRA_FOLDER = re.compile(r"runs|wandb|SegmentationObject\w*|\w*Visuali[sz]ations?", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(
    r"(.*[ _-])?(images?|imgs?|inputs?|rgb|photos|frames|originals?)([ _-]\w+)?|jpegimages|leftImg8bit|imagesT[rs]",
    re.IGNORECASE,
)
_NEVER_A_CLASS = re.compile(
    r"masks|labels|annotations|jpegimages|leftImg8bit|Segmentation(Class|Object)\w*", re.I
)
_MARK = r"masks?|seg|segmentation|labels?|gt"
_MASK_NAME = re.compile(
    rf"^(?:{_MARK})[_.-]|[_.-](?:{_MARK}|manual1|(?-i:L)|gt(?:Fine|Coarse)_labelIds)$", re.IGNORECASE
)
_EXTRA_NAME = re.compile(r"_gt(Fine|Coarse)_(color|instanceIds|instanceTrainIds|labelTrainIds)$")
_IMAGE_NAME = re.compile(r"^(?:image|img)[_.-]|[_.-](?:image|img|sat|training|leftImg8bit)$", re.IGNORECASE)
# As in the Decathlon and nnU-Net (a_0000), LiTS (volume-1) and KiTS (a/imaging beside a/segmentation).
_VOLUME_NAME = re.compile(r"^volume[_-]|_0000$")
_WHOLE_VOLUME_NAME = re.compile(rf"(?P<mask>{_MARK})|imaging|image|img|ct|mri?", re.IGNORECASE)
_ANY_MARK = re.compile(r"mask|seg|label|gt|manual|_l\.")


def role_of_folder(folder: str) -> Role:
    parts = folder.split("/")
    if any(map(_EXTRA_FOLDER.fullmatch, parts)):
        return "extra"
    return "mask" if any(map(_MASK_FOLDER.fullmatch, parts)) else "image"


def role_of_name(name: str) -> Role:
    stem = _bare(name)
    if NIFTI.has_name(name) and (whole := _WHOLE_VOLUME_NAME.fullmatch(stem)):
        return "mask" if whole["mask"] else "image"
    return "extra" if _EXTRA_NAME.search(stem) else "mask" if _MASK_NAME.search(stem) else "image"


def may_have_roles(names: list[str]) -> bool:
    """A quick look at many names, which spares a closer one at each."""
    return _ANY_MARK.search("\n".join(names).lower()) is not None


def holds_inputs(folder: str) -> bool:
    """Whether it is named for holding the images, or for a split, and so for no class."""
    parts = folder.split("/")
    return not folder or any(map(_IMAGE_FOLDER.fullmatch, parts)) or all(map(IMAGES.split_called, parts))


def is_layout_folder(name: str) -> bool:
    return bool(_NEVER_A_CLASS.fullmatch(name) or _EXTRA_FOLDER.fullmatch(name))


def stem_of(name: str) -> str:
    """What an image and its mask have in common."""
    stem = _bare(name)
    if NIFTI.has_name(name) and _WHOLE_VOLUME_NAME.fullmatch(stem):
        return f"{name.rpartition('/')[0]}/"
    if NIFTI.has_name(name) or "imagesT" in name:
        stem = _VOLUME_NAME.sub("", stem) or stem
    return _IMAGE_NAME.sub("", _MASK_NAME.sub("", stem, 1) or stem) or stem


def is_cityscapes(name: str) -> bool:
    return _bare(name).endswith(("_gtFine_labelIds", "_gtCoarse_labelIds"))


def _bare(name: str) -> str:
    """Some tools add an ending to the whole name of the image, as in `a.jpg.png`."""
    return names.without_extension(names.without_any_extension(names.file_name(storable_text(name))))
