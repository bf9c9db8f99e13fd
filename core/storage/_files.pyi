from typing import Any

from numpy.typing import NDArray

def read_into(paths: bytes, offsets: NDArray[Any], stamps: NDArray[Any], data: NDArray[Any]) -> bool:
    """Puts each file between its offsets in `data`. A zero byte ends each path.

    False if any cannot be read, or has another size or time of modification by now.
    """
