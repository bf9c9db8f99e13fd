"""What has been fitted, as a dataset keeps it: fitted.json, and the files that it names."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, TypeVar

import msgspec

from tfshard.core import storage
from tfshard.core.base.errors import DamagedFile
from tfshard.core.dataset.manifest import FITTED, TOKENIZER, VOCABULARY, Manifest

T = TypeVar("T")
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**62)]


class VocabularyFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """It has `values` lines. `escaped`: in them, a backslash and a line break are written as in a JSON string."""

    file: str
    values: _Count
    unknown_buckets: _Positive
    escaped: bool = False


class Fit(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of one column. A mode is kept as text."""

    impute: float | str | None = None
    mean: float | None = None
    deviation: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    boundaries: tuple[float, ...] | None = None
    vocabulary: VocabularyFile | None = None

    @property
    def vocabulary_size(self) -> int | None:
        if self.vocabulary:
            return self.vocabulary.values + self.vocabulary.unknown_buckets
        return None if self.boundaries is None else len(self.boundaries) + 1


class Tokenizing(msgspec.Struct, frozen=True, omit_defaults=True):
    """`end` is the id that follows each packed document."""

    file: str
    column: str
    vocabulary_size: _Positive
    special_tokens: bool
    max_tokens: _Positive | None = None
    keep_text: bool = False
    end: _Count | None = None


class Fitted(msgspec.Struct, frozen=True, omit_defaults=True):
    columns: dict[str, Fit] = {}
    tokenizer: Tokenizing | None = None

    @property
    def file_names(self) -> list[str]:
        names = [fit.vocabulary.file for fit in self.columns.values() if fit.vocabulary]
        return [*names, self.tokenizer.file] if self.tokenizer else names


@dataclass(frozen=True)
class Fits:
    """With the content of the files."""

    fitted: Fitted = field(default_factory=Fitted)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    def __bool__(self) -> bool:
        return bool(self.fitted.columns or self.fitted.tokenizer)

    def __or__(self, other: "Fits") -> "Fits":
        one, more = self.fitted, other.fitted
        return Fits(
            Fitted(one.columns | more.columns, more.tokenizer or one.tokenizer), {**self.files, **other.files}
        )

    @classmethod
    def read(cls, folder: str, manifest: Manifest) -> "Fits":
        fitted = read_json(folder, manifest, FITTED, Fitted) or Fitted()
        for name in fitted.file_names:
            if name not in manifest.files or not name.startswith((VOCABULARY, TOKENIZER)):
                raise damaged(
                    storage.join(folder, FITTED), f"it names {name[:200]}, which the manifest does not list"
                )
        fits = cls(fitted, {name: _content(folder, name) for name in fitted.file_names})
        for each in filter(None, (fit.vocabulary for fit in fitted.columns.values())):
            if fits.files[each.file].count(b"\n") != each.values:
                raise damaged(storage.join(folder, each.file), f"it should have {each.values:,} lines")
        return fits

    def to_files(self) -> dict[str, bytes]:
        document = msgspec.json.format(msgspec.json.encode(self.fitted, order="sorted"), indent=1)
        return {FITTED: document + b"\n", **self.files} if self else {}

    @functools.cached_property
    def name(self) -> str:
        """Changes with anything in them."""
        parts = (hashlib.blake2b(data).digest() for _, data in sorted(self.to_files().items()))
        return hashlib.blake2b(b"".join(parts), digest_size=16).hexdigest()


def read_json(folder: str, manifest: Manifest, name: str, kind: type[T]) -> T | None:
    if name not in manifest.files:
        return None
    try:
        return msgspec.json.decode(_content(folder, name), type=kind)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise damaged(storage.join(folder, name), str(error)[:300]) from None


def damaged(path: str, cause: str) -> DamagedFile:
    return DamagedFile(f"{path} is damaged: {cause}. Restore it, or convert the source again.")


def _content(folder: str, name: str) -> bytes:
    if (data := storage.read_if_there(path := storage.join(folder, name))) is None:
        raise DamagedFile(f"{path} is missing. Restore it, or convert the source again.")
    return data
