"""What a source of images holds, before it is ordered and divided. Every kind of source makes one."""

from dataclasses import dataclass, field
from typing import Any

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Features
from tfshard.core.index.classes import Classes
from tfshard.core.storage import File


@dataclass(slots=True)
class Entry:
    """One input.

    Attributes:
        key: Its name, with no absolute path.
        file: The file to name in a reject; `number` is the line or row in it.
        images: Its images, by the name of their feature.
        features: Values that are stored as they are.
        name: The path that --group-by looks at, whose last part decides the split; None where it has none.
        label: The name of its class, or of its several classes.
        split: The split that the source gives it.
        group: What decides its split instead of its name.
        problem: Why it will be rejected.
    """

    key: str
    file: str
    images: dict[str, File]
    features: dict[str, Any]
    name: str | None
    label: str | tuple[str, ...] | None = None
    split: str | None = None
    mask: File | None = None
    group: str | None = None
    number: int | None = None
    problem: Rejected | None = None

    @property
    def files(self) -> list[File]:
        """What is read for it, the mask last."""
        if self.problem:
            return []
        return [*self.images.values(), self.mask] if self.mask else [*self.images.values()]


@dataclass
class Inventory:
    """Attributes:
    classes: Those that the source itself numbers.
    target: The feature that holds a label that is not a class, such as a number to predict.
    columns: The names that --group-by could have meant.
    """

    entries: list[Entry] = field(default_factory=list)
    classes: Classes = field(default_factory=Classes)
    target: str | None = None
    unit: str = "line"
    declared: Features = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
