"""What is learnt while files are decoded, besides their records."""

from collections import Counter
from dataclasses import dataclass, field

from tfshard.core.base.features import Features, declare


@dataclass
class Notes:
    """These mean what they do in a `Batch`."""

    repairs: Counter[str] = field(default_factory=Counter)
    warnings: set[str] = field(default_factory=set)
    declared: Features = field(default_factory=dict)

    def absorb(self, other: "Notes") -> None:
        self.repairs.update(other.repairs)
        self.warnings |= other.warnings
        for name, feature in other.declared.items():
            declare(self.declared, name, feature)
