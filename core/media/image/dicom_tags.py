"""The DICOM tags that a user asks for, as features. Each has the same type in every file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfshard.core.base.errors import UsageError, nearest, rejecting
from tfshard.core.base.extras import imported
from tfshard.core.media.image.dicom import DAMAGED, Dicom, library

_WHOLE = ("IS", "US", "SS", "UL", "SL", "SV", "US or SS")
_DECIMAL = ("DS", "FL", "FD")
_NOT_PLAIN = ("SQ", "UN", "OB", "OW", "OF", "OD", "OL", "OV", "NONE")


def is_keyword(word: str) -> bool:
    return library().datadict.tag_for_keyword(word) is not None


def check_keywords(keywords: Sequence[str]) -> None:
    dictionary = imported("pydicom.datadict", "dicom", "--dicom-tags")
    for word in keywords:
        if not is_keyword(word):
            close = nearest(word, dictionary.keyword_dict)
            raise UsageError(f"--dicom-tags: no DICOM tag has the keyword {word!r}.{close}")
        if any(kind in _NOT_PLAIN for kind in dictionary.dictionary_VR(word).split(" or ")):
            raise UsageError(f"--dicom-tags: {word} holds neither numbers nor text. Leave it out.")


def tag_features(file: Dicom, keywords: Sequence[str], frame: int = 0) -> dict[str, Any]:
    """A tag that may have several values is always a list. One that is absent or empty is left out."""
    features, dictionary = dict[str, Any](), library().datadict
    for word in keywords:
        if (value := file.value(word, frame)) is not None:
            kind = dictionary.dictionary_VR(word)
            typed: Any = int if kind in _WHOLE else np.float32 if kind in _DECIMAL else str
            several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
            with rejecting(DAMAGED):
                values = list(map(typed, value if several else [value]))
            if dictionary.dictionary_VM(word) != "1":
                features[f"dicom/{word}"] = values
            else:
                # A backslash parts the values, also where the standard allows only one.
                features[f"dicom/{word}"] = "\\".join(values) if typed is str else values[0]
    return features
