"""The bare kernels on two threads, with no Beam and no output: the time that the whole command is held to.

    python -m benchmarks.tables_kernels SOURCE

prints the seconds in all, and the processor seconds of each kernel.
"""

import json
import sys
import threading
import time
from collections import Counter

from tfshard.core import storage
from tfshard.core.records.blocks import Codec
from tfshard.core.records.encoder import encode
from tfshard.core.records.storable import storable_table
from tfshard.core.sources.tables.formats import FORMATS, named_format
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Wanted

THREADS = 2


def measure(path: str) -> dict[str, float]:
    file = storage.stat(path)
    assert file is not None
    format = FORMATS[named_format(file) or "text"](TableOptions())
    first = next(format.read(next(format.runs(file)), Wanted()))
    wanted = Wanted({name: widening.kind for name, widening in first.widenings.items()})
    runs, lock, codec = format.runs(file), threading.Lock(), Codec()
    spent: list[Counter[str]] = [Counter() for _ in range(THREADS)]

    def work(seconds: Counter[str]) -> None:
        def lap(name: str) -> None:
            seconds[name] += time.thread_time() - seconds.total()  # type: ignore[assignment]

        while True:
            with lock:
                run = next(runs, None)
            lap("read and cut")
            if run is None:
                return
            for rows in format.read(run, wanted):
                table = storable_table(rows.table)
                lap("parse")
                records = encode(table)
                lap("encode")
                list(codec.blocks(records))
                lap("gzip")

    start = time.perf_counter()
    threads = [threading.Thread(target=work, args=(each,)) for each in spent]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {"seconds": time.perf_counter() - start, **sum(spent, Counter())}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
