"""`tfshard convert --preview`."""

from dataclasses import asdict

from tfshard.cli.output import note, say, say_json, warn
from tfshard.core.base.errors import UsageError
from tfshard.core.jobs.recipe import Recipe
from tfshard.report.page import check_replaceable, save
from tfshard.report.preview import preview

PAGE = "preview.html"


def run(recipe: Recipe, as_json: bool) -> int:
    if not recipe.sources:
        raise UsageError("there is nothing to preview. Name a source: tfshard convert SOURCE --preview.")
    check_replaceable(PAGE, "Move it, or run the preview from another folder.")
    found = preview(recipe)
    save(PAGE, found.page)
    for line in found.notes:
        note(line)
    for line in found.warnings:
        warn(line)
    if as_json:
        say_json(
            {"preview": PAGE, **asdict(found.estimate), "notes": found.notes, "warnings": found.warnings}
        )
        return 0
    say("No dataset was written. The full job:")
    for name, text in found.estimate.figures().items():
        say(f"  {name:<9}{text}")
    say(found.estimate.basis())
    say(f"{PAGE} shows a sample before and after each step.")
    return 0
