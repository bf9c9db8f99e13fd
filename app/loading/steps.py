"""How an epoch divides into hosts and steps."""

import numbers
from dataclasses import dataclass

from tfshard.core.base.errors import UsageError


def whole_number(name: str, value: object, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise UsageError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def steps_per_epoch(records: int, batch_size: int, drop_remainder: bool, hosts: int) -> int:
    """The same for every host, because one that ran out early would leave the others waiting."""
    size, hosts = whole_number("batch_size", batch_size, 1), whole_number("hosts", hosts, 1)
    if drop_remainder or size == 1 or records < hosts:
        return records // (hosts * size)
    return -(-records // (hosts * size))


@dataclass(frozen=True)
class Share:
    """One host's part of every epoch.

    Attributes:
        records: They do not depend on the seed or the epoch, so no two hosts ever overlap.
        used: How many of them an epoch yields.
        halved: They fill one batch fewer than `steps`, so the last batch is cut in two.
    """

    records: range
    steps: int
    used: int
    halved: bool

    @classmethod
    def of(cls, records: int, batch_size: int, drop_remainder: bool, host: int, hosts: int) -> "Share":
        own = range(records * host // hosts, records * (host + 1) // hosts)
        steps = steps_per_epoch(records, batch_size, drop_remainder, hosts)
        return cls(own, steps, min(len(own), steps * batch_size), len(own) == (steps - 1) * batch_size > 0)
