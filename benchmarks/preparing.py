"""Fitted transforms, tokenising and packing, and removing duplicates."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import measure, tables_inputs
from benchmarks.measure import TFSHARD, peer_python, run, scratch
from benchmarks.results import Figure, Table, ratio, whole
from benchmarks.tables import converted

FITS = ("--vocabulary", "C1..C26", "--standardize", "I1..I13")
_PREFIX_BYTES = 25_000_000
_DATATROVE_BYTES = 20_000_000


def _peer(python: object, *words: object) -> dict[str, Any]:
    return json.loads(
        run(python, "-m", "benchmarks.preparing_peers", *words, offline=True).stdout.splitlines()[-1]
    )


def fitting() -> Iterator[Table]:
    plain, fitted = converted(tables_inputs.click_log()), converted(tables_inputs.click_log(), *FITS)
    prefix, python = (
        tables_inputs.click_log(_PREFIX_BYTES),
        peer_python("transform", "tensorflow-transform", "tf-keras", "setuptools"),
    )
    with scratch() as folder:
        theirs = _peer(python, "transform", prefix, folder / "theirs")
        run(*TFSHARD, "convert", prefix, folder / "ours", *FITS)
        records = _same_values(folder / "ours", next(folder.glob("theirs-0*")))
    rate = records / theirs["seconds"]
    rows = [
        ["tfshard, plain", whole(plain.rate), "", whole(plain.peak / 1e6)],
        ["tfshard, fitted", whole(fitted.rate), ratio(plain.rate / fitted.rate), whole(fitted.peak / 1e6)],
        [f"tf.Transform {theirs['version']}", whole(rate), ratio(plain.rate / rate), ""],
    ]
    yield Table("fitting", ("", "records/s", "time over the plain run's", "peak MB"), rows)
    yield Table(
        "over tf.Transform",
        ("", "times tf.Transform's rate"),
        [["tfshard, fitted", ratio(fitted.rate / rate)]],
    )


def _same_values(ours: Path, theirs: Path) -> int:
    """tf.Transform leaves a missing id out, where tfshard stores that of an unknown value."""
    import tfshard

    data = tfshard.open(ours)
    one, other = (each["train"].arrow().read_all() for each in (data, tfshard.open(f"train={theirs}")))
    for name in one.column_names:
        wanted = (
            other[name].fill_null(data.vocabulary_sizes[name] - 1)
            if name in data.vocabulary_sizes
            else other[name]
        )
        np.testing.assert_allclose(
            *(each.to_numpy().astype(float) for each in (one[name], wanted)), rtol=0, atol=1e-4
        )
    return len(one)


def packing() -> Iterator[Table]:
    from huggingface_hub import hf_hub_download

    source, tokenizer = tables_inputs.documents(), hf_hub_download("openai-community/gpt2", "tokenizer.json")
    done = measure.converted(
        source, "--workers", 2, "--tokenize", tokenizer, "--pack", 2048, "--columns", "text"
    )
    summary, bare = json.loads(done.stdout), _peer(sys.executable, "bare", source, tokenizer)
    tokens = summary["splits"]["train"]["tokens"]
    assert tokens == bare["tokens"]
    with scratch() as folder:
        (folder / "in").mkdir()
        lines = tables_inputs.documents(_DATATROVE_BYTES).read_bytes().splitlines(keepends=True)
        for half in range(2):
            (folder / f"in/{half}.jsonl").write_bytes(b"".join(lines[half::2]))
        python = peer_python("datatrove", "datatrove", "orjson", "regex", "tokenizers<1")
        theirs = _peer(python, "datatrove", folder / "in", tokenizer, folder / "out")
    rate, their_rate = tokens / done.seconds, theirs["tokens"] / theirs["seconds"]
    rows = [
        [
            f"tfshard, {bare['version']}",
            Figure(rate / 1e6),
            "",
            ratio(summary["bytes"] / tokens),
            whole(done.peak_bytes / 1e6),
        ],
        [
            "the bare tokeniser",
            Figure(tokens / bare["seconds"] / 1e6),
            ratio(bare["seconds"] / done.seconds),
            "",
            "",
        ],
        [
            theirs["version"],
            Figure(their_rate / 1e6),
            ratio(rate / their_rate),
            ratio(theirs["bytes"] / theirs["tokens"]),
            "",
        ],
    ]
    yield Table(
        "packing", ("", "million tokens/s", "tfshard's rate over it", "bytes a token", "peak MB"), rows
    )


def duplicates() -> Iterator[Table]:
    rows = []
    with scratch() as folder:
        sources = {
            "1 GB click log, no duplicates": tables_inputs.click_log(),
            "1 GB of documents, no duplicates": tables_inputs.documents(),
            "10 GB: the click log ten times": tables_inputs.repeated(
                tables_inputs.click_log(), 10, folder / "clicks.csv"
            ),
        }
        for name, source in sources.items():
            plain, own = converted(source), converted(source, "--dedupe")
            rows.append(
                [name, ratio(own.seconds / plain.seconds), whole(own.peak / 1e6), whole(plain.peak / 1e6)]
            )
    yield Table("duplicates", ("", "time over the plain run's", "peak MB", "peak MB of the plain run"), rows)
