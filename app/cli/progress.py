"""A job's progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from collections.abc import Mapping
from typing import Any

from tfshard.cli import output
from tfshard.core.base.units import counted, duration_text, size_text
from tfshard.pipelines.observer import Observer

_SECONDS_BETWEEN_LINES = 10


class Console(Observer):
    def __init__(self) -> None:
        self.said: set[str] = set()
        self._bar: Any = None
        self._first: tuple[float, int] | None = None
        self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        output.note(text)

    def warn(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            output.warn(text)

    def planning(self, counts: Mapping[str, int]) -> None:
        found = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        self._tell(0, None, f"scanning the source{': ' * bool(found)}{found}")

    def progress(self, done: int, total: int, records: int) -> None:
        now = time.monotonic()
        self._first = self._first or (now, done)
        rate = (done - self._first[1]) / max(now - self._first[0], 1e-3)
        if done >= total:
            text = f"{counted(records, 'record')}, writing the shards"
        else:
            left = f", {size_text(rate)}/s, {duration_text((total - done) / rate)} left" if rate else ""
            text = counted(records, "record") + left
        self._tell(min(done, total), total, text)

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._first = None

    def _tell(self, done: int, total: int | None, text: str) -> None:
        if sys.stderr.isatty():
            self._show(done, total, text)
        elif time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            output.note(text if total is None else f"{done / max(total, 1):.0%}: {text}")

    def _show(self, done: int, total: int | None, text: str) -> None:
        if self._bar is None:
            from rich import console, progress

            columns = progress.BarColumn(), progress.TaskProgressColumn(), "{task.description}"
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, auto_refresh=False
            )
            self._bar.add_task(text, total=total)
            self._bar.start()
        self._bar.update(0, completed=done, total=total, description=text, refresh=True)
