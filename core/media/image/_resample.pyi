from typing import Any

from numpy.typing import NDArray

def resample_into(
    source: NDArray[Any],
    target: NDArray[Any],
    left: float,
    top: float,
    width: float,
    height: float,
    portable: bool = False,
) -> None: ...
