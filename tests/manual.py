"""The manual's pages, their blocks of code, and the output that they show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?P<skip><!-- not run: .+? -->\n)?```(?P<language>\w*)(?P<title>[^\n]*)\n(?P<code>.*?)```\n", re.S
)
OUTPUT = re.compile(r"```text output\n(.*?)```\n", re.S)
# Progress, times, and whatever depends on a library's version.
PROGRESS = re.compile(r"^(\d+%: |scanning the source).*\n", re.M)
VARIES = re.compile(r'[\d.,]+ (m?s|[kM]?B|times)\b|(?<=v\d{6})-\w{8}|"(time|seconds)": [^,}]+|^\d+% of', re.M)


def blocks_of(page):
    """With whether the page shows its output. One that starts with `# NAME.toml` or `# NAME.py` is saved, not run."""
    text = page.read_text()
    for block in (each for each in BLOCK.finditer(text) if not each["skip"]):
        if saved := re.match(r"# ([\w.-]+\.(?:toml|py))\n", block["code"]):
            yield saved[1], block["code"], False
        elif block["language"] in ("sh", "python"):
            yield block["language"], block["code"], text.startswith("\n```text output\n", block.end())
