"""The `[nightly]` table of a recipe."""

from dataclasses import dataclass
from typing import Any

from tfshard.core.base.settings import Settings, option, parse_duration


def parse_share(value: Any) -> float:
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise ValueError("expected a share from 0 to 1, or a percentage such as 25%")
    return share


@dataclass(frozen=True)
class NightlyOptions(Settings):
    """Versions"""

    keep: int = option(3, "How many of the newest versions are kept.", metavar="N", minimum=1)
    grace: float = option(
        2 * 86400.0,
        "An older version is kept for this long after it was superseded, for the jobs that still read it.",
        metavar="TIME",
        parse=parse_duration,
        unset="48h",
    )
    max_shrink: float = option(
        0.25,
        "Stop if the source has lost more than this share of its inputs.",
        metavar="SHARE",
        parse=parse_share,
    )
    reshuffle_at: float | None = option(
        None,
        "Shuffle all records once those added since the last full shuffle pass this share.",
        metavar="SHARE",
        parse=parse_share,
        unset="never",
    )
    rebuild: bool = option(False, "Convert everything, even if nothing seems to have changed.")
    refit: bool = option(
        False, "Fit the transforms again, and fetch the tokeniser again. Until then they are kept."
    )
    dry_run: bool = option(False, "Say what would be done, and write nothing.")
