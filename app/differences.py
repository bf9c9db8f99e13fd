"""What `tfshard diff` says: a comparison's totals as plain values, and as lines."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from tfshard.core.base.units import counted
from tfshard.core.index.splits import key_text
from tfshard.core.index.workers import Workers
from tfshard.core.reading.access import Records
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.comparing import OUTCOMES, Comparison, Place, Totals
from tfshard.core.reading.portions import Run

_SIDES = (0, 1)
_LISTED = 12


def differences(
    first: Collection, second: Collection, key: str | None, ignore: Sequence[str], workers: Workers
) -> dict[str, Any]:
    """Each list or dict has only what differs. A pair is the first side's value and the second's, or None."""
    comparison = Comparison.of(first, second, key, ignore)
    totals = comparison.totals(workers)
    splits = sorted({split for _, split in totals.records})
    found = {
        "features": _features(totals),
        **_classes(comparison, totals, splits),
        "splits": _unequal({split: [totals.records[side, split] for side in _SIDES] for split in splits}),
    }
    records = {outcome: totals.outcomes[outcome] for outcome in OUTCOMES}
    examples = {
        outcome: [_example(comparison, places) for places in totals.examples[outcome]]
        for outcome in OUTCOMES[1:]
        if records[outcome]
    }
    same = not (examples or any(found.values()))
    return {"same": same, **found, "key": comparison.key, "records": records, "examples": examples}


def _unequal(pairs: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _features(totals: Totals) -> dict[str, dict[str, Any]]:
    found = {}
    for name in sorted({name for _, name in totals.values}):
        types = [
            " or ".join(sorted(t for s, n, t in totals.types if (s, n) == (side, name))) or None
            for side in _SIDES
        ]
        if types[0] != types[1] or (totals.values[0, name] - totals.values[1, name]) % 2**64:
            found[name] = {"types": types}
    return found


def _classes(comparison: Comparison, totals: Totals, splits: list[str]) -> dict[str, Any]:
    described = [each for each in comparison.descriptions if each.label not in comparison.ignored]
    if len(described) < 2:
        return {"classes": {}, "mask_classes": {}, "class_counts": {}}
    found: dict[str, Any] = {}
    for kind in ("classes", "mask_classes"):
        ids = [getattr(each, kind).id_of for each in described]
        found[kind] = _unequal({name: [own.get(name) for own in ids] for name in ids[0] | ids[1]})
    ids = [each.classes.id_of for each in described]
    counts = {
        split: _unequal(
            {n: [totals.labels[side, split, ids[side].get(n)] for side in _SIDES] for n in ids[0] | ids[1]}
        )
        for split in splits
    }
    return found | {"class_counts": {split: own for split, own in counts.items() if own}}


def _example(comparison: Comparison, places: tuple[Place, ...]) -> dict[str, Any]:
    sources = [comparison.sources[place.file] for place in places]
    rows = [
        comparison.columns(Run(Records([source.file]).framed(place.record), source.file, place.record))
        for source, place in zip(sources, places, strict=True)
    ]
    example: dict[str, Any] = {
        "places": [
            {"split": source.split, "file": source.file.path, "record": place.record}
            for source, place in zip(sources, places, strict=True)
        ]
    }
    name = next((n for n in ("image/filename", comparison.key) if n in rows[0].column_names), None)
    if name:
        example["name"] = ",".join(map(key_text, rows[0][name][0].as_py() or ()))[:200]
    if len(rows) == 2:
        names = sorted({*rows[0].column_names, *rows[1].column_names})
        example["features"] = [name for name in names if _value(rows[0], name) != _value(rows[1], name)]
    return example


def _value(row: pa.Table, name: str) -> str:
    """As text, in which NaN equals NaN."""
    return repr(row[name][0].as_py() if name in row.column_names else None)


def difference_lines(found: dict[str, Any]) -> list[str]:
    """The first side is called A, and the second B."""
    if found["same"]:
        return [f"The same: {counted(found['records']['same'], 'record')}."]
    lines = []
    features = found["features"]
    for title, names in (
        ("only in A", [name for name, each in features.items() if not each["types"][1]]),
        ("only in B", [name for name, each in features.items() if not each["types"][0]]),
        (
            "of another type",
            [
                f"{n} ({' and '.join(t)})"
                for n, f in features.items()
                if all(t := f["types"]) and t[0] != t[1]
            ],
        ),
        ("with other values", [name for name, each in features.items() if len(set(each["types"])) == 1]),
    ):
        lines += [f"features {title}: {_listed(names)}"] * bool(names)
    for kind in ("classes", "mask_classes"):
        said = [
            f"{name} only in {'B' if one is None else 'A'}"
            if None in (one, other)
            else f"{name} is {one} and {other}"
            for name, (one, other) in found[kind].items()
        ]
        lines += [f"{kind.replace('_', ' ')}: {_listed(said)}"] * bool(said)
    lines += [
        f"split {name}: {one:,} records in A, {other:,} in B"
        for name, (one, other) in found["splits"].items()
    ]
    for split, counts in found["class_counts"].items():
        said = [f"{name} {one:,} and {other:,}" for name, (one, other) in counts.items()]
        lines.append(f"class counts in {split}: {_listed(said)}")
    titles = dict(
        zip(OUTCOMES, ("the same", "changed", "in another split", "only in A", "only in B"), strict=True)
    )
    lines.append(
        "records: " + ", ".join(f"{n:,} {titles[outcome]}" for outcome, n in found["records"].items() if n)
    )
    for outcome, examples in found["examples"].items():
        for example in examples:
            places = " and ".join(f"{each['file']} record {each['record']}" for each in example["places"])
            name = f"{example['name']}, " if example.get("name") else ""
            lines.append(
                f"  {titles[outcome]}: {name}{places}"
                + f": {_listed(example.get('features', []))}" * (outcome == "changed")
            )
    if not found["key"] and found["records"]["only_first"] and found["records"]["only_second"]:
        lines.append(
            "To pair each record with its changed self, name a feature that identifies it with --key."
        )
    return lines


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
