"""Small text files, however they were saved."""

import codecs


def text_of(data: bytes, declared: str | None = None) -> str:
    """Decodes by the byte order mark, else the declared encoding, else UTF-8, else Windows-1252."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    if data.startswith(codecs.BOM_UTF8):
        return data.decode("utf-8-sig", "replace")
    for encoding in filter(None, (declared, "utf-8")):
        try:
            return data.decode(encoding)
        except (UnicodeError, LookupError):
            continue
    return data.decode("cp1252", "replace")


def lines_of(data: bytes) -> list[str]:
    """The lines that are not blank, without the space around them."""
    return [line for line in map(str.strip, text_of(data).splitlines()) if line]
