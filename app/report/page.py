"""The frame of a page, and saving it."""

import importlib.resources
import os
from collections.abc import Mapping, Sequence

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.report.markup import Content, Html, tag

# The browser itself then refuses any script or request, whatever a record holds.
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_OPENING = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="tfshard">'
)


def page(title: str, subtitle: str, top: Content, sections: Mapping[str, Content]) -> str:
    """A section with no content is left out."""
    shown = {name: content for name, content in sections.items() if content}
    anchors = {name: name.lower().replace(" ", "-") for name in shown}
    body = tag(
        "body",
        tag("header", tag("h1", title), tag("p.quiet", subtitle)),
        tag("nav", (tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items())),
        top,
        (tag("section", tag("h2", name), content, id=anchors[name]) for name, content in shown.items()),
    )
    return _document(title, body)


def bare_page(content: Content) -> str:
    """For a frame in a notebook."""
    return _document("", tag("body.bare", content))


def _document(title: str, body: Html) -> str:
    style = importlib.resources.files("tfshard.report").joinpath("style.css").read_text("utf-8")
    head = [
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    ]
    return f"{_OPENING}{''.join(part.source for part in head)}</head>{body.source}</html>\n"


def title_of(paths: Sequence[str]) -> str:
    names = [storage.absolute(path).rstrip("/").rpartition("/")[2] for path in paths]
    return ", ".join(names[:3]) + ", …" * (len(names) > 3)


def check_replaceable(path: str, way_out: str) -> None:
    """A page replaces an earlier page, and never anything else."""
    if storage.is_folder(path):
        raise UsageError(f"{path} is a folder. {way_out}")
    file = storage.stat(path)
    # An empty file is what mktemp gives, and holds nothing to lose.
    other = file and file.size and storage.read(path, 0, len(_OPENING)) != _OPENING.encode()
    if other or (not file and storage.is_local(path) and os.path.lexists(storage.absolute(path))):
        raise UsageError(f"{path} exists, and is not a page that tfshard wrote. {way_out}")


def save(path: str, text: str) -> None:
    check_replaceable(path, "It appeared while the page was being made. Move it, and run the command again.")
    target = storage.absolute(path)
    storage.write(os.path.realpath(target) if storage.is_local(target) else target, text.encode())
