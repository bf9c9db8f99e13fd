"""The DoFns that plan and read, wrapped to note their CPU time. A cluster's workers import them from here."""

import os
import time
import uuid
from collections.abc import Iterator
from typing import Any

from tfshard.transforms import flows, planning

LOG = "TFSHARD_BENCH_LOG"


class _Timed:
    """In a batch job, each of Flink's workers gives a step all of its elements as one bundle."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.step = uuid.uuid4().hex

    def start_bundle(self) -> None:
        self.bundle = uuid.uuid4().hex

    def timed(self, name: str, results: Iterator[Any]) -> Iterator[Any]:
        spent, end = 0.0, object()
        while True:
            began = time.thread_time()
            result = next(results, end)
            spent += time.thread_time() - began
            if result is end:
                break
            yield result
        with open(os.environ[LOG], "a") as stream:
            stream.write(f"{name} {self.step} {self.bundle} {spent}\n")


class Each(_Timed, flows._Each):
    def process(self, element, *values):  # noqa: ANN001, ANN002, ANN201
        return self.timed("planning", super().process(element, *values))


class Read(_Timed, planning._Read):
    def process(self, element):  # noqa: ANN001, ANN201
        return self.timed("reading", super().process(element))
