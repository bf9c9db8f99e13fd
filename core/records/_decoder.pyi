from typing import Any

import numpy as np
from numpy.typing import NDArray

def decode(
    data: Any, offsets: NDArray[np.int64], names: list[bytes] | None, hashes: NDArray[np.uint64] | None
) -> list[tuple[Any, ...]] | None:
    """The features of these names, or all, that some record has; None unless the records are plain Examples.

    Each is its name, its type, the sum of its hashes, and its content: its validity bits, how many rows lack it,
    and the bytes of three arrays, which are the offsets of its lists, those of its byte strings, and its values.

    With `hashes`, a hash of every feature is added to its record's. The other features then come too, with None
    for their content.
    """

def splice(
    old: Any,
    old_offsets: NDArray[np.int64],
    rows: NDArray[np.int64],
    new: Any,
    new_offsets: NDArray[np.int64],
    dropped: list[bytes],
    replaced: list[bytes],
) -> tuple[NDArray[np.uint8], NDArray[np.int64]] | None:
    """Each new record, with the rest of the old one that `rows` names; None if that is no Example.

    The rest lacks what is `dropped`. It lacks what is `replaced` too, but for a feature that has no value and
    that the new record does not have. Every new feature must be among the two.
    """
