"""Crashes convert, overwrite, reshard and nightly at seeded points."""

import argparse
import importlib
import itertools
import math
import random
import tempfile
from collections import Counter
from pathlib import Path

from tests.crashes import faults, scenarios
from tfshard.core.base import startup
from tfshard.core.storage import direct


def _shuffled(points, chance):
    """Every point in turn, and then again: the two workers' steps interleave differently each time."""
    while True:
        yield from chance.sample(range(points), points)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--points", type=int, default=1000, help="points for each fault, over all of the jobs"
    )
    parser.add_argument("--faults", nargs="+", choices=faults.FAULTS, default=["kill", "full"])
    parser.add_argument("--plant", action="store_true", help="put users' files into every folder")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # Each run is forked from this process, so the imports are paid for once.
    startup.own_process()
    with startup.importing_beam(local=True):
        for module in ("pipelines.runner", "cli.convert", "cli.reshard", "cli.nightly", "cli.verify"):
            importlib.import_module(f"tfshard.{module}")
    # So that even these small shards reach the disk in parts, and staged files go while a shard is growing.
    direct._STRETCH = 1 << 16
    struck = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for name in scenarios.NAMES:
            scenario = scenarios.prepare(name, Path(folder) / name)
            if arguments.plant:
                assert not scenario.crash("kill", math.inf, random.Random(f"{arguments.seed}:{name}"))
            for fault in arguments.faults:
                chosen = random.Random(f"{arguments.seed}:{name}:{fault}")
                count = -(-arguments.points // len(scenarios.NAMES))
                for point in itertools.islice(_shuffled(scenario.points[fault == "full"], chosen), count):
                    try:
                        struck[fault] += scenario.crash(fault, point, chosen if arguments.plant else None)
                    except AssertionError as error:
                        raise SystemExit(f"{name}, {fault} at point {point}: {error}") from error
    print(", ".join(f"{fault}: {count} struck" for fault, count in struck.items()))


if __name__ == "__main__":
    main()
