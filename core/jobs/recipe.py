"""The recipe: one frozen value, whether it was spelled as flags, Python arguments or TOML."""

import os
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.run_options import RunOptions
from tfshard.core.base.settings import Settings, settings_of
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.index.classes import Classes
from tfshard.core.index.edits import EditOptions
from tfshard.core.index.listing import Location
from tfshard.core.index.splits import SPLIT_NAME, SplitOptions
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.options import AudioOptions, VideoOptions, VolumeOptions
from tfshard.core.records.spool import StandardInput
from tfshard.core.sources import public
from tfshard.core.sources.annotations.options import DetectionOptions
from tfshard.core.sources.downloads.options import USUAL_LOSS, DownloadOptions
from tfshard.core.sources.images.options import ImageSourceOptions
from tfshard.core.sources.options import NO_FILES, SourceOptions, SourceSettings
from tfshard.core.sources.preparing import FitOptions, TimeOptions, TokenOptions
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.steps.registry import as_step
from tfshard.core.steps.step import Step
from tfshard.core.steps.step_options import among_keywords, step_keywords, with_step_options

PATH_KEYS = ("output", "root", "mask_folder", "label_map", "temp_dir", "split_like", "fitted_from")

PRESETS: dict[str, dict[str, Any]] = {
    "fundus": {"steps": ["crop-circle", {"step": "resize", "size": 512}, "clahe"], "background": "black"},
    "object-detection-api": {"compression": "none"},
}


@dataclass(frozen=True)
class Recipe:
    """Everything about one conversion. Option names are unique across the groups, so users spell them flat.

    Attributes:
        known_classes: An earlier version's classes, whose ids must stay.
        kept_fits: The folder of an earlier version, whose fits and tokeniser stay.
        previewing: Its records will only be looked at, before and after each step.
        shown_output: The dataset's folder, if that is not `output` itself.
    """

    sources: tuple[Location, ...] = ()
    output: str | None = None
    steps: tuple[Step, ...] = ()
    source: SourceOptions = field(default_factory=SourceOptions)
    tables: TableOptions = field(default_factory=TableOptions)
    images: ImageSourceOptions = field(default_factory=ImageSourceOptions)
    pictures: PictureOptions = field(default_factory=PictureOptions)
    volumes: VolumeOptions = field(default_factory=VolumeOptions)
    audio: AudioOptions = field(default_factory=AudioOptions)
    video: VideoOptions = field(default_factory=VideoOptions)
    downloads: DownloadOptions = field(default_factory=DownloadOptions)
    detection: DetectionOptions = field(default_factory=DetectionOptions)
    fits: FitOptions = field(default_factory=FitOptions)
    tokens: TokenOptions = field(default_factory=TokenOptions)
    times: TimeOptions = field(default_factory=TimeOptions)
    splits: SplitOptions = field(default_factory=SplitOptions)
    edits: EditOptions = field(default_factory=EditOptions)
    sharding: ShardOptions = field(default_factory=ShardOptions)
    run: RunOptions = field(default_factory=RunOptions)
    known_classes: Classes = field(default_factory=Classes)
    kept_fits: str | None = None
    previewing: bool = False
    shown_output: str | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Recipe":
        """A recipe from flat keys: `source`, `output`, `steps`, `preset` and the options' names.

        A preset's steps come before the others, and its options yield to those given. Keys such as `resize` add
        their steps last, in the order of the keys.
        """
        given = {key.replace("-", "_"): value for key, value in values.items() if value is not None}
        preset = given.pop("preset", None)
        if preset is not None and str(preset) not in PRESETS:
            raise UsageError(f"there is no preset {preset!r}. The presets are {', '.join(PRESETS)}.")
        defaults = dict(PRESETS.get(preset, {}))
        if "fitted_from" in given:
            from tfshard.core.jobs.preparing.reusing import inherited  # slow to import

            defaults |= inherited(given)
        if given.get("download"):
            defaults["max_rejected"] = USUAL_LOSS
        steps = given.pop("steps", ())
        steps = [*defaults.pop("steps", ()), *(steps if isinstance(steps, list | tuple) else [steps])]
        if isinstance(own := given.get("source"), type | public.Source):
            if "format" in given:
                raise UsageError(
                    "a tfshard.Source is its own format. Leave out format=, or give a path as the source."
                )
            given |= {"source": Location(NO_FILES), "format": own}
        sources = locations(given.pop("source")) if "source" in given else ()
        output = given.pop("output", None)
        if not isinstance(output, str | os.PathLike | None):
            raise UsageError(f"the output must be the path of a folder, not {output!r}.")
        known = {setting.name for group in option_groups().values() for setting in settings_of(group)}
        others = {key: value for key, value in given.items() if key not in known}
        of_steps = among_keywords(others)
        # Only a misspelt key is worth importing every step for.
        also = (
            "source",
            "output",
            "steps",
            "preset",
            *(step_keywords() if others.keys() - of_steps.keys() else ()),
        )
        given = {key: value for key, value in given.items() if key not in of_steps}
        groups = build_groups(option_groups(), defaults | given, also)
        steps = with_step_options(list(map(as_step, steps)), filter(None, of_steps.values()))
        if groups["splits"].split_like:
            from tfshard.core.jobs.split_like import with_like  # slow to import, and --help needs none of it

            groups["splits"] = with_like(groups["splits"])
        return cls(sources, os.fspath(output) if output else None, tuple(map(as_step, steps)), **groups)

    @property
    def has_passes(self) -> bool:
        """Whether the job needs `jobs.preparing`."""
        return bool(
            self.fits.given() or self.tokens.tokenize or self.times.sequences_by or self.edits.dedupes
        )

    def with_steps(self, steps: Iterable[Any]) -> "Recipe":
        return replace(self, steps=tuple(map(as_step, steps)))

    def anchored(self) -> "Recipe":
        """With absolute paths, for a worker that runs in another folder."""
        sources = tuple(
            replace(each, target=storage.absolute(each.target)) if isinstance(each.target, str) else each
            for each in self.sources
        )
        groups = {name: _anchored(getattr(self, name)) for name in option_groups()}
        return replace(_anchored(self), sources=sources, **groups)

    def for_source(self) -> SourceSettings:
        own = self.anchored()
        written = tuple(filter(None, (own.output, own.run.temp_dir)))
        groups = {name: getattr(own, name) for name in option_groups() if name not in ("sharding", "run")}
        return SourceSettings(
            sources=own.sources,
            steps=own.steps,
            known_classes=own.known_classes,
            written=written,
            output=self.shown_output or self.output,
            compression=own.sharding.compression,
            workers=own.run.workers,
            spill_folder=own.run.spill_folder,
            previewing=own.previewing,
            **groups,
        )

    def to_json(self) -> dict[str, Any]:
        """The steps and the options that are not at their defaults, less paths and run options."""
        values: dict[str, Any] = {"steps": [step.to_json() for step in self.steps]} if self.steps else {}
        for name in option_groups():
            values |= getattr(self, name).recorded()
        return values


def _anchored(value: Any) -> Any:
    paths = {name: storage.absolute(path) for name in PATH_KEYS if (path := getattr(value, name, None))}
    return replace(value, **paths) if paths else value


def option_groups() -> dict[str, type[Settings]]:
    hints = typing.get_type_hints(Recipe).items()
    return {name: kind for name, kind in hints if isinstance(kind, type) and issubclass(kind, Settings)}


def build_groups(
    groups: Mapping[str, type[Settings]], values: Mapping[str, Any], also: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Deals flat values out to their groups. `also` are other valid keys, to suggest for a misspelt one."""
    owner = {setting.name: name for name, group in groups.items() for setting in settings_of(group)}
    for key in values:
        if key not in owner:
            raise UsageError(f"there is no option {key!r}.{nearest(key, [*owner, *also])}")
    return {
        name: group(**{key: value for key, value in values.items() if owner[key] == name})
        for name, group in groups.items()
    }


def locations(source: Any) -> tuple[Location, ...]:
    """Locations from a path, a list of paths, a mapping of split names to those, or a Python value.

    A stream is not touched here.
    """
    if isinstance(source, Location):
        return (source,)
    if isinstance(source, str):
        location = Location.parse(source)
        return (replace(location, target=StandardInput()) if location.target == "-" else location,)
    if isinstance(source, os.PathLike):
        return (Location(os.fspath(source)),)
    if isinstance(source, Mapping):
        from tfshard.core.sources.python import columns  # slow to import, and --help needs none of it

        if columns.is_columns(source):
            return (Location(columns.stream_of(source)),)
        for name in source:
            if not SPLIT_NAME.fullmatch(str(name)):
                raise UsageError(f"{name!r} cannot name a split. Use letters, digits, '_', '.' and '-'.")
        return tuple(
            Location(each.target, str(name)) for name, part in source.items() for each in locations(part)
        )
    if isinstance(source, list | tuple) and all(isinstance(p, str | os.PathLike | Location) for p in source):
        return tuple(location for part in source for location in locations(part))
    return (Location(source),)
