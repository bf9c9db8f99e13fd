"""The tables, bars and charts that pages are made of."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence

from tfshard.core.base.units import counted
from tfshard.report.markup import Content, Html, tag

_MOST_BARS = 120


def tiles(figures: Mapping[str, str]) -> Html:
    return tag("dl.tiles", (tag("div", tag("dt", name), tag("dd", text)) for name, text in figures.items()))


def table(
    header: Sequence[str], rows: Iterable[Sequence[Content | int]], numbers: Iterable[int] = ()
) -> Html:
    """`numbers` are the columns that are set to the right."""
    right = set(numbers)

    def row(kind: str, cells: Sequence[Content | int]) -> Html:
        texts = (f"{cell:,}" if isinstance(cell, int) else cell for cell in cells)
        return tag("tr", (tag(kind + ".number" * (at in right), text) for at, text in enumerate(texts)))

    body = tag("tbody", (row("td", cells) for cells in rows))
    return tag("div.scroll", tag("table", tag("thead", row("th", header)), body))


def bar(share: float, colour: str | None = None) -> Html:
    style = f"width:{share:.1%}" + (f";background:{colour}" if colour else "")
    return tag("div.bar", tag("i", style=style) if share else None)


def chart(heights: Sequence[float], description: str) -> Html:
    """Upright bars. Of very many, each stands for the tallest of its neighbours."""
    each = -(-len(heights) // _MOST_BARS)
    shown = [max(heights[at : at + each]) for at in range(0, len(heights), each)]
    top = max(shown) or 1
    bars = (tag("i", style=f"height:{max(height / top, 0.04) if height else 0:.0%}") for height in shown)
    return tag("div.chart", bars, role="img", title=description, aria_label=description)


def remarks(lines: Iterable[str], kind: str = "note") -> Html | None:
    items = [tag("li", line) for line in dict.fromkeys(lines)]
    return tag(f"ul.{kind}", items) if items else None


def quiet(text: str) -> Html:
    return tag("p.quiet", text)


def more(count: int, noun: str, plural: str | None = None) -> Html | None:
    return quiet(f"{counted(count, noun, plural)} not shown.") if count > 0 else None


def code(text: str) -> Html:
    return tag("pre", tag("code", text))


def percent(share: float) -> str:
    """Rounding never turns a few into none, or nearly all into all."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def colour_of(number: int) -> tuple[int, int, int]:
    """Light enough for black text. Steps of the golden angle keep neighbouring classes apart."""
    red, green, blue = colorsys.hls_to_rgb((number * 0.381966 + 0.1) % 1, 0.7, 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)


def css_colour(number: int) -> str:
    return "#" + bytes(colour_of(number)).hex()
