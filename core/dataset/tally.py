"""What is known of some records besides their bytes. Tallies add up in any order."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tfshard.core.base.features import Feature, Features, merge_features
from tfshard.core.dataset.pieces import Span

RejectRow = dict[str, Any]
"""One line of rejected.jsonl."""


@dataclass
class Tally:
    """Attributes:
    inputs: How many were `read`, `converted`, `rejected` and `filtered`.
    labels: For each split, how often each class id occurs.
    names: Each class id with each name that the records give it, where the source cannot say.
    features: None while there is no record.
    accounts: Packed ledger accounts, where the job keeps a ledger. Once staged, where they lie.
    counts: Under `tokens/SPLIT`; and for a vocabulary under `values/FEATURE` and `unknown/FEATURE`.
    """

    records: int = 0
    inputs: Counter[str] = field(default_factory=Counter)
    rejects: list[RejectRow] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    warnings: set[str] = field(default_factory=set)
    labels: dict[str, Counter[int]] = field(default_factory=dict)
    features: Features | None = None
    accounts: list[bytes | Span] = field(default_factory=list)
    names: set[tuple[int, str]] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.records += other.records
        self.inputs.update(other.inputs)
        self.rejects += other.rejects
        self.repairs.update(other.repairs)
        self.warnings |= other.warnings
        self.accounts += other.accounts
        self.names |= other.names
        self.counts.update(other.counts)
        for split, counts in other.labels.items():
            self.labels.setdefault(split, Counter()).update(counts)
        if other.features is not None and other.features != self.features:
            known = other.features if self.features is None else self.features
            self.features = merge_features(known, other.features)

    def to_json(self) -> dict[str, Any]:
        features = None if self.features is None else {name: f.to_json() for name, f in self.features.items()}
        return vars(self) | {
            "warnings": sorted(self.warnings),
            "labels": {split: sorted(counts.items()) for split, counts in self.labels.items()},
            "features": features,
            "names": sorted(self.names),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Tally":
        return cls(
            data["records"],
            Counter(data["inputs"]),
            data["rejects"],
            Counter(data["repairs"]),
            set(data["warnings"]),
            {split: Counter(dict(counts)) for split, counts in data["labels"].items()},
            data["features"] and {name: Feature.from_json(each) for name, each in data["features"].items()},
            [Span(*span) for span in data["accounts"]],
            {(number, name) for number, name in data["names"]},
            Counter(data.get("counts", {})),
        )

    @property
    def unknown_shares(self) -> dict[str, float]:
        values = {
            key.partition("/")[2]: count for key, count in self.counts.items() if key.startswith("values/")
        }
        return {
            name: self.counts[f"unknown/{name}"] / count for name, count in sorted(values.items()) if count
        }
