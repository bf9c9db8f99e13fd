"""A job's progress in Jupyter, Colab and their kin."""

import html
import sys
from typing import Any

from tfshard.cli.progress import Console


def is_in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


class NotebookProgress(Console):
    """One bar that is updated in place. It needs no widgets."""

    def __init__(self) -> None:
        from IPython import display

        super().__init__()
        # Made here, so that it lies in the caller's cell whichever thread updates it.
        self._handle: Any = display.display({"text/html": ""}, raw=True, display_id=True)

    def end(self) -> None:
        super().end()
        self._handle.update({"text/html": ""}, raw=True)

    def _tell(self, done: int, total: int | None, text: str) -> None:
        share = f' value="{done}" max="{total}"' if total else ""
        self._handle.update(
            {"text/html": f"<progress{share}></progress> {html.escape(text)}", "text/plain": text}, raw=True
        )
