"""What --split-like needs to know of its dataset before a job is planned: its groups, its shares and its hash."""

import re
from dataclasses import replace

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.dataset.manifest import Manifest
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.index.classes import is_integer
from tfshard.core.index.splits import Hashing, Like, SplitOptions, Splitter
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.finding import find
from tfshard.core.sources.splitting import fingerprint_of, groups_in
from tfshard.core.sources.tables.formats import FORMATS
from tfshard.core.sources.tfrecords.dividing import FILE_NAME

_WHOLE_PATH = "(?:.*/)?.*"
_EXPRESSION = re.compile(r"[\\^$(\[*+?]")


def with_like(options: SplitOptions) -> SplitOptions:
    """The options with their `like`, and with the dataset's own groups unless they name others."""
    path = str(options.split_like)
    dataset = find(storage.absolute(path))
    manifest = dataset.manifest
    if manifest is None or not dataset.is_dataset:
        raise UsageError(
            f"--split-like needs a tfshard dataset, and {path} is none. Make one with tfshard reshard."
        )
    own = _own_groups(manifest)
    given = options.key or options.group_by
    feature, pattern = _stored(given or own, own, manifest, path)
    rule = manifest.recipe.get("split_like") or manifest.recipe
    shares = SplitOptions(split=rule.get("split", ()), folds=rule.get("folds")).shares
    root, splits = storage.absolute(dataset.root), tuple(dataset.splits)
    like = Like(root, fingerprint_of(dataset), splits, feature, pattern, shares, rule.get("seed", 0), "text")
    like = replace(like, hashing=rule.get("hashing") or _hashing(dataset, manifest, like))
    return replace(options, like=like, group_by=options.group_by if given else own)


def _own_groups(manifest: Manifest) -> str | None:
    recipe = manifest.recipe
    # --stratify tells cat/1.jpg from dog/1.jpg, except for annotated images.
    by_path = (
        recipe.get("stratify") and FILE_NAME in manifest.features and "/object/" not in str(manifest.label)
    )
    own: str | None = recipe.get("key") or recipe.get("group_by") or (_WHOLE_PATH if by_path else None)
    return own


def _stored(
    groups: str | None, own: str | None, manifest: Manifest, path: str
) -> tuple[str | None, str | None]:
    """The feature, or else the expression on file names, that gives the dataset's records these groups."""
    recipe, has_names = manifest.recipe, FILE_NAME in manifest.features
    if groups is None:
        if not has_names:
            raise UsageError(
                f"{path} was split by the content of its records, which another source cannot match. "
                "Name a column that both have with --group-by or --key."
            )
        return None, None
    renamed = dict(recipe.get("rename", ()))
    name = renamed.get(groups, groups)
    if name in manifest.features:
        changed = [*dict(recipe.get("hash_buckets", ())), *recipe.get("log1p", ())]
        as_ids = name == manifest.label and not all(map(is_integer, manifest.classes.names))
        if as_ids or name in (renamed.get(each, each) for each in changed) or manifest.features[name].shape:
            raise UsageError(
                f'{path} does not store "{groups}" as the one value that its source had, so --split-like cannot '
                "match it. Name another column with --group-by."
            )
        return name, None
    # A column of this source may hold what the dataset's own expression found in its file names.
    for pattern in (groups, own if own != _WHOLE_PATH else None):
        if has_names and pattern and _EXPRESSION.search(pattern):
            return None, pattern
    # And an expression on this source's file names may find what the dataset has in its own column.
    if own and own != groups and _EXPRESSION.search(groups):
        return _stored(own, own, manifest, path)
    raise UsageError(
        f'{path} did not store "{groups}", so --split-like cannot tell where its groups are.'
        f"{nearest(groups, manifest.features)} Name a column that both have with --group-by, or convert it again."
    )


def _hashing(dataset: Collection, manifest: Manifest, like: Like) -> Hashing:
    format = read_run(dataset.root).get("format")
    if format not in (None, "tfrecords"):
        return "rows" if format in FORMATS else "text"
    # A re-sharded dataset does not say what its source was, but its splits agree with one of the hashes.
    own = _own_groups(manifest)
    feature = dict(manifest.recipe.get("rename", ())).get(own, own)
    if feature not in manifest.features:
        return "text"

    def agreeing(hashing: Hashing) -> int:
        splitter = Splitter(SplitOptions(like=replace(like, feature=feature, pattern=None, hashing=hashing)))
        count = 0
        for split, files in dataset.splits.items():
            groups = next((each for file in files[:1] for each in groups_in(file, splitter)), [])
            codes = splitter.by_shares(splitter.places(splitter.hashes(groups), None), None)
            count += int(np.sum(codes == splitter.names.index(split)))
        return count

    return "rows" if agreeing("rows") > agreeing("text") else "text"
