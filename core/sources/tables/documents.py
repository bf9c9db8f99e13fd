"""Text in many files: each file as one record, or the same line of several files as one."""

import codecs
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.hashing import digest, hash_text
from tfshard.core.index.counts import storable_text
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.images.layout import meanings
from tfshard.core.sources.strays import is_clutter
from tfshard.core.sources.tables.columnar import Columnar, rows_of, sliced
from tfshard.core.sources.tables.lines import NOT_TEXT, Lines, lines_of
from tfshard.core.sources.tables.rows import Rows, Run, Wanted
from tfshard.core.storage import File, Part

BUNDLED = ("documents", "aligned")
LABEL = "label"
_PROBLEM = "\0problem"
_FILES_TO_A_BUNDLE = 512
_TABLE_BYTES = 1_000_000
_PAIRED = re.compile(r"(?P<stem>.+)\.(?P<column>[^./]+?)(\.txt)?")
_LANGUAGE = re.compile(
    r"(?!md$|py$|sh$|gz$)[a-z]{2}([-_][A-Za-z]{2,4})?|[a-z]{3}_[A-Z][a-z]{3}|src|tgt|trg|source|target"
)


class Bundle(Part, frozen=True):
    """Files that are read as one table. `columns` has one name for each, or the class of them all."""

    files: tuple[File, ...]
    columns: tuple[str, ...]

    @classmethod
    def of(cls, name: str, files: Sequence[File], columns: Sequence[str]) -> "Bundle":
        stamp = digest([(file.name, file.fingerprint) for file in files], list(columns))
        return cls(
            files[0].path,
            name,
            max(sum(file.size for file in files), 1),
            stamp,
            None,
            tuple(files),
            tuple(columns),
        )


class _Bundled(Columnar):
    """Its tables have one more column, which says why a row cannot be read."""

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        rows = rows_of(run.data.drop_columns(_PROBLEM), run.number, wanted)
        problems = (
            enumerate(run.data[_PROBLEM].to_pylist()) if run.data[_PROBLEM].null_count < len(run.data) else ()
        )
        rows.reject({at: tuple(problem.split("\0", 1)) for at, problem in problems if problem})
        yield rows


class Documents(_Bundled):
    def runs(self, file: File) -> Iterator[Run]:
        assert isinstance(file, Bundle)
        names = ["text", "filename", *[LABEL] * bool(file.columns), _PROBLEM]
        schema = pa.schema(dict.fromkeys(names, pa.string()))
        return sliced(file, self._tables(file, schema), schema)

    def _tables(self, bundle: Bundle, schema: pa.Schema) -> Iterator[tuple[pa.Table, int]]:
        rows, reached, held = [], 0, 0
        for file, data in zip(bundle.files, storage.read_all(bundle.files), strict=True):
            row = {"filename": storable_text(file.name), LABEL: next(iter(bundle.columns), None)}
            try:
                row["text"] = self._text(file, data)
            except Rejected as why:
                row[_PROBLEM] = f"{why.reason}\0{row['filename']}: {why.detail}"
            rows.append(row)
            reached, held = reached + file.size, held + file.size
            if held >= _TABLE_BYTES or file is bundle.files[-1]:
                yield pa.Table.from_pylist(rows, schema), reached
                rows, held = [], 0

    def _text(self, file: File, data: object) -> str:
        if isinstance(data, Rejected):
            raise data
        assert isinstance(data, bytes)
        if storage.without_compression_suffix(file.name) != file.name:
            data = storage.read_inflated(file)
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return data.decode(self.options.encoding or ("utf-16" if wide else "utf-8")).removeprefix(
                "\ufeff"
            )
        except UnicodeError:
            raise Rejected(*NOT_TEXT) from None


class Aligned(_Bundled):
    @property
    def unit(self) -> str:
        return "line"

    def runs(self, file: File) -> Iterator[Run]:
        assert isinstance(file, Bundle)
        schema = pa.schema(dict.fromkeys([*file.columns, _PROBLEM], pa.string()))
        return sliced(file, self._tables(file), schema)

    def _tables(self, bundle: Bundle) -> Iterator[tuple[pa.Table, int]]:
        feeds = [self._lines(file) for file in bundle.files]
        held, done, reached = [pa.array([], pa.string())] * len(feeds), 0, 0
        while True:
            for at, feed in enumerate(feeds):
                if not len(held[at]):
                    held[at], share = next(feed, (held[at], 0))
                    reached += share
            if not (count := min(map(len, held))):
                break
            columns = {name: lines[:count] for name, lines in zip(bundle.columns, held, strict=True)}
            unread = np.any([lines.is_null().to_numpy(False) for lines in columns.values()], axis=0)
            problems = pa.array(["\0".join(NOT_TEXT)]).take(pa.array(np.zeros(count, np.int32), mask=~unread))
            yield pa.table(columns | {_PROBLEM: problems}), reached
            held, done = [lines[count:] for lines in held], done + count
        if any(map(len, held)):
            short, long = (
                next(f for f, lines in zip(bundle.files, held, strict=True) if bool(len(lines)) == more)
                for more in (False, True)
            )
            raise DataError(
                f"{short.path} ends after {done:,} lines, and {long.path} has more. Aligned files need as many."
            )

    def _lines(self, file: File) -> Iterator[tuple[pa.Array, int]]:
        """A line that is not text is null."""
        share = 0
        for run in Lines(self.options).runs(file):
            rows, share = lines_of(run), share + run.share
            if rows.count:
                places = np.full(rows.count, -1)
                places[rows.numbers - run.number] = np.arange(len(rows.numbers))
                yield rows.columns["text"].take(pa.array(places, mask=places < 0)), share
                share = 0


def bundles_of(listings: Sequence[Listing], format: str) -> tuple[list[tuple[Bundle, str | None]], list[str]]:
    """Each with its split, and the names of the files that are left out."""
    return (_documents if format == "documents" else _aligned)(listings)


def _documents(listings: Sequence[Listing]) -> tuple[list[tuple[Bundle, str | None]], list[str]]:
    bundles, left_out = [], []
    for listing in listings:
        by_folder = defaultdict(list)
        for file in listing.files:
            by_folder[posixpath.dirname(file.name)].append(file)
        # Beside the folders of the classes lie lists and notes.
        inner = {posixpath.dirname(folder) for folder in by_folder if folder}
        left_out += [file.name for folder in by_folder.keys() & inner for file in by_folder.pop(folder)]
        for folder, (split, label) in sorted(meanings(by_folder, "first", named=listing.split).items()):
            files = [
                file for file in by_folder[folder] if folder or listing.is_file or not is_clutter(file.name)
            ]
            left_out += [file.name for file in by_folder[folder] if not folder and file not in files]
            # A hash says where a bundle starts, so one more file changes one bundle.
            starts = [
                at
                for at, file in enumerate(files)
                if at == 0 or hash_text(file.name) % _FILES_TO_A_BUNDLE == 0
            ]
            for start, stop in zip(starts, [*starts[1:], len(files)], strict=False):
                bundles.append(
                    (
                        Bundle.of(
                            files[start].name, files[start:stop], [storable_text(label)] if label else []
                        ),
                        split,
                    )
                )
    return bundles, sorted(left_out)


def _aligned(listings: Sequence[Listing]) -> tuple[list[tuple[Bundle, str | None]], list[str]]:
    groups = _by_stem(listings)
    paired = {key: own for key, own in groups.items() if len(own) > 1}
    if not paired:
        raise UsageError(
            "--format aligned needs files whose names differ only in their ending, as train.en and train.de do."
        )
    named = [split or DATA_FILES.split_in(name) for split, _, name in paired]
    splits = named if len(set(named)) > 1 and all(named) else [split for split, *_ in paired]
    bundles = [Bundle.of(name, list(own.values()), list(own)) for (*_, name), own in paired.items()]
    used = {file for bundle in bundles for file in bundle.files}
    return list(zip(bundles, splits, strict=True)), [
        f.name for each in listings for f in each.files if f not in used
    ]


def _by_stem(listings: Sequence[Listing]) -> dict[tuple[str | None, str, str], dict[str, File]]:
    groups: dict[tuple[str | None, str, str], dict[str, File]] = defaultdict(dict)
    for listing in listings:
        for file in listing.files:
            if match := _PAIRED.fullmatch(storage.without_compression_suffix(file.name)):
                groups[listing.split, listing.root, match["stem"]][match["column"]] = file
    return groups


def other_readings(listings: Sequence[Listing]) -> list[str]:
    """Warnings for files that are read as plain lines, and may be meant as more."""
    for own in _by_stem(listings).values():
        if len(languages := [file.name for column, file in own.items() if _LANGUAGE.fullmatch(column)]) > 1:
            return [
                f"{languages[0]} and {languages[1]} were read as separate lines. If line N of one belongs to line N "
                "of the other, give --format aligned."
            ]
    for listing in listings:
        found = meanings(
            {posixpath.dirname(file.name) for file in listing.files}, "first", named=listing.split
        )
        if len(classes := sorted({label for _, label in found.values() if label and "=" not in label})) > 1:
            return [
                f"each line became a record, and the folders, such as {classes[0]} and {classes[1]}, were ignored. "
                "For a record of each file, with its folder as the label, give --format documents."
            ]
    return []
