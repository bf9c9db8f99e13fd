import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import tfshard
from tests.app.report.pages import Page, chromium, measured
from tests.core.sources.annotations.builders import coco, coco_folder, write

MARKUP = """"'><b id=planted><img src=x onerror=document.title=1>&amp;"""

CONTRASTS = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(v => ((v / 255 + .055) / 1.055) ** 2.4)
    .reduce((sum, v, at) => sum + v * [.2126, .7152, .0722][at], .05);
  const behind = e => (c => c == 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor);
  const texts = [...document.body.querySelectorAll('*:not(script, title)')].filter(e => e.firstChild?.nodeType == 3);
  const ratios = texts.map(e => light(getComputedStyle(e).color) / light(behind(e))).map(r => Math.max(r, 1 / r));
  return {page: light(behind(document.body)), lowest: Math.min(...ratios), count: ratios.length,
    broken: [...document.images].filter(image => !image.naturalWidth).length,
    overflow: document.documentElement.scrollWidth - innerWidth};
}"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["boxes", "rows"])
@pytest.mark.parametrize("name", ["report.html", "preview.html"])
def test_names_labels_and_cells_stay_text(cli, tmp_path, kind, name):
    source = tmp_path / MARKUP
    if kind == "boxes":
        objects = {f"{MARKUP}.png": [(1, [1, 2, 30, 40])], f"{MARKUP}2.png": [(2, [1, 2, 3, 4])]}
        coco_folder(source, objects, categories=[(1, MARKUP)])
    else:
        with open(source := source.with_name(f"{MARKUP}.csv"), "w", newline="") as stream:
            csv.writer(stream).writerows(
                [(MARKUP, "n"), (MARKUP, 1), ("</td></table><script>", 2), (MARKUP,)]
            )
    assert cli("convert", source, f"out{MARKUP}", *["--preview"] * (name == "preview.html")).code == 0
    assert name == "preview.html" or cli("report", f"out{MARKUP}").code == 0
    assert Page(name).text.count(MARKUP) >= 3
    addresses = [each.get(key) for each in Page(name).root.iter() for key in ("src", "href") if each.get(key)]
    assert all(address.startswith(("data:image/", "#")) for address in addresses)
    found = "() => [document.querySelectorAll('#planted, [onerror]').length, document.scripts.length, document.title]"
    planted, scripts, title = measured(tmp_path / name, found)
    assert (planted, scripts) == (0, 1) and MARKUP in title


@pytest.mark.parametrize("dark", [False, True])
def test_all_text_can_be_read_in_light_and_dark(report, tmp_path, dark):
    categories = [(at, f"class {at}") for at in range(1, 13)]
    objects = {f"{at}.png": [(at, [10, 20, 50, 50])] for at in range(1, 14)}
    tfshard.convert(coco_folder(tmp_path / "in", objects, categories=categories), "out")
    report("out")
    found = measured(tmp_path / "report.html", CONTRASTS, dark)
    assert (found["page"] < 0.2) == dark and found["count"] > 100
    assert found["lowest"] >= 4.5 and found["broken"] == 0 and found["overflow"] <= 0


def test_on_the_screen_a_box_surrounds_its_object(report, tmp_path):
    picture = Image.new("RGB", (300, 500), "white")
    ImageDraw.Draw(picture).rectangle((120, 200, 199, 399), (255, 0, 0))
    picture.save("a.png")
    # The box is 30 pixels larger on each side, and its label lies above it.
    write(Path("a.json"), coco({"a.png": [(1, [90, 170, 140, 260])]}, size=picture.size))
    tfshard.convert("a.json", "out")
    stroke = report("out").root.find(".//path").get("stroke")
    chromium(tmp_path / "report.html", f"--screenshot={tmp_path / 'screen.png'}")
    screen = np.asarray(Image.open("screen.png").convert("RGB"))[:620].astype(int)
    (rows, columns), (box_rows, box_columns) = (
        np.nonzero(np.abs(screen - colour).max(axis=2) < 30)
        for colour in ((255, 0, 0), list(bytes.fromhex(stroke[1:])))
    )
    gaps = [columns.min() - box_columns.min(), box_columns.max() - columns.max(), box_rows.max() - rows.max()]
    assert gaps == pytest.approx([30 * (np.ptp(rows) + 1) / 200] * 3, abs=3)
