"""Whoever watches a job."""

import logging
from collections.abc import Mapping


class Observer:
    """Logs to the logger `tfshard`. The command line shows a progress bar instead."""

    def note(self, text: str) -> None:
        logging.getLogger("tfshard").info("tfshard: %s", text)

    def warn(self, text: str) -> None:
        logging.getLogger("tfshard").warning("tfshard: %s", text)

    def planning(self, counts: Mapping[str, int]) -> None:
        """Called several times a second while a source is scanned, with counts such as `files listed`."""

    def progress(self, done: int, total: int, records: int) -> None:
        """Called several times a second during a local job. `done` and `total` are bytes of the source."""

    def end(self) -> None:
        """The job has ended, well or badly."""
