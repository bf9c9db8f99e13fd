"""Globs, matched against a listing so that every store treats them alike."""

import functools
import re
from collections.abc import Callable, Sequence

_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def split_glob(pattern: str, is_folder: Callable[[str], bool]) -> tuple[str, re.Pattern[str], int | None]:
    """The folder to list, the expression that names in it must match, and how deep to go.

    A leading folder that exists under its very name is taken literally, brackets and all.
    """
    parts = pattern.split("/")
    fixed = 0
    while fixed < len(parts) - 1 and (
        not re.search(r"[*?\[]", parts[fixed]) or is_folder("/".join(parts[: fixed + 1]))
    ):
        fixed += 1
    root = "/".join(parts[:fixed]) or ("/" if fixed else ".")
    rest = "/".join(parts[fixed:])
    if rest.endswith("/"):
        rest += "**"
    return root, re.compile(_expression_of(rest), re.DOTALL), None if "**" in rest else rest.count("/") + 1


def matches(name: str, globs: Sequence[str], flags: int = 0) -> bool:
    """A glob is matched against the end of the path, so one with no slash applies in every folder."""
    return bool(globs) and _compiled(tuple(globs), flags).fullmatch(name) is not None


@functools.cache
def _compiled(globs: tuple[str, ...], flags: int) -> re.Pattern[str]:
    either = "|".join(_expression_of(glob.removeprefix("./")) for glob in globs)
    return re.compile(f"(?:.*/)?(?:{either})", re.DOTALL | flags)


def _expression_of(glob: str) -> str:
    return "".join(map(_translate, _TOKEN.findall(glob)))


def _translate(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if len(token) == 1:
        return re.escape(token)
    negated = token.startswith("[!") and len(token) > 3
    members = re.findall(r"(.)-(.)|(.)", token[1 + negated : -1])
    ranges = [re.escape(one) or f"{re.escape(min(a, b))}-{re.escape(max(a, b))}" for a, b, one in members]
    return f"[{'^/' * negated}{''.join(ranges)}]"
