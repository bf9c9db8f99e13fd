"""An option that a source does not use is refused, never ignored."""

from tfshard.core.base.errors import UsageError
from tfshard.core.sources.options import SourceSettings

_NEED_COLUMNS = (
    "--label",
    "--root",
    "--split-column",
    "--key",
    "--image-column",
    "--mask-column",
    "--label-separator",
)
_CHOOSING = ("--columns", "--drop", "--rename", "--type")


def refuse_unused(format: str, settings: SourceSettings) -> None:
    tables = settings.tables
    unused = settings.detection.given()
    if format == "images":
        given = [*settings.source.given(), *settings.splits.given(), *settings.images.given()]
        for flag in (flag for flag in given if flag in _NEED_COLUMNS):
            raise UsageError(
                f"{flag} is for a table that lists images, and the source holds only the images. "
                "Leave it out, or give the table as the source and the images' folder as --root."
            )
        unused += tables.given()
    else:
        usable = (*_CHOOSING, *tables.DIALECT) if format == "image-table" else _CHOOSING
        unused += [flag for flag in tables.given() if flag not in usable]
        unused += ["--class-folder"] * ("--class-folder" in settings.images.given())
        unused += ["--root"] * bool(format == "arrays" and settings.source.root)
    if unused:
        what = {"images": "folders of images", "image-table": "a table of images", "arrays": "arrays"}[format]
        raise UsageError(f"{unused[0]} does not apply to {what}. Leave it out.")
