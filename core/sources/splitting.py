"""The splitter that a source uses."""

from typing import Any

import pyarrow as pa

from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.splits import Hashing, SplitOptions, Splitter
from tfshard.core.index.stratifying import fit_splitter


def splitter_for(
    options: SplitOptions, start: Summary[Any], inputs: Flow[pa.Table], hashing: Hashing = "text"
) -> Summary[Splitter]:
    """`inputs` are those of `fit_splitter`. They are run once if `options.fits`, and otherwise never."""
    return fit_splitter(options, start, inputs, hashing)
