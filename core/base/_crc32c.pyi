from typing import Any

def crc32c(data: Any, crc: int = 0, portable: bool = False) -> int:
    """The CRC32C of a buffer of unsigned bytes, continuing `crc`."""
