"""The list that --rows names, cut out of a JSON object as that streams past."""

import json
import re

from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.sources.annotations.json_lists import Brackets
from tfshard.core.sources.tables.names import listed
from tfshard.core.sources.tables.text_file import Blocks

_KEY = re.compile(rb'"((?:[^"\\]|\\.)*)"\s*:\s*$')
_LOOKED_BACK = 1000
_LISTED = 12


def list_under(blocks: Blocks, path: str, file: str) -> Blocks:
    """Its text, with its brackets. `path` is keys with a slash between them. A blank file gives nothing."""
    brackets, keys, lists = Brackets(), list[str](), list[str]()
    before, inside, found, blank = b"", 0, False, True
    for block, reached in blocks:
        blank = blank and not block.strip()
        places, signs, depths = brackets.find(block)
        start, shallow = 0, depths <= path.count("/") + 3
        for place, sign, depth in zip(
            places[shallow].tolist(), signs[shallow].tolist(), depths[shallow].tolist(), strict=True
        ):
            if inside and depth < inside:
                yield block[start : place + 1], reached
                inside = 0
            elif not inside and sign in b"[{":
                if depth == 1 and found:
                    raise UsageError(
                        f"{file} holds more than one JSON value, and --rows reads one. Leave it out."
                    )
                text = before + block[:place] if place < _LOOKED_BACK else block[place - _LOOKED_BACK : place]
                keys[depth - 1 :] = [_key_ending(text)]
                if sign == ord("[") and (name := "/".join(keys[1:])) == path and not found:
                    start, inside, found = place, depth, True
                elif sign == ord("[") and len(lists) < _LISTED and all(keys[1:]) and name:
                    lists.append(name)
        if inside:
            yield block[start:], reached
        before = (before + block[-_LOOKED_BACK:])[-_LOOKED_BACK:]
    if not found and not brackets.are_closed:
        raise DataError(
            f'{file} ends before a list under "{path}". It is cut short, or a bracket or a quote is missing.'
        )
    if not (found or blank):
        others = f" It has lists under {listed(lists, _LISTED)}." if lists else " Leave out --rows."
        raise UsageError(f'{file} has no list under "{path}".{nearest(path, lists)}{others}')


def _key_ending(text: bytes) -> str:
    # A match that starts at an earlier closing quote cannot reach the end, as it would stop at the key's own quote.
    match = _KEY.search(text)
    try:
        return json.loads(b'"%b"' % match[1]) if match else ""
    except ValueError:
        return ""
