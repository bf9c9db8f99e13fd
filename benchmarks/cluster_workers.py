"""What one worker does in a second, from a disk and from a slow bucket."""

import json
import os
import shutil
from collections.abc import Iterator

from isal import igzip

from benchmarks import image_inputs
from benchmarks.measure import converted, scratch
from benchmarks.results import Figure, Table, ratio, whole
from benchmarks.tables_inputs import text_lines
from tests.servers import programs
from tests.servers.proxy import Proxy
from tests.servers.transfer import upload

TEXT_BYTES = 400_000_000
LATENCY = 0.05


def rates(source: object, *flags: object) -> tuple[Figure, Figure]:
    done = converted(source, "--workers", 1, *flags)
    summary = json.loads(done.stdout)
    return whole(summary["records"] / done.seconds), ratio(summary["source_bytes"] / done.seconds / 1e6)


def from_disk() -> Iterator[Table]:
    with scratch() as folder:
        text, packed = text_lines(TEXT_BYTES), folder / "lines.txt.gz"
        with text.open("rb") as plain, igzip.open(packed, "wb") as stream:
            shutil.copyfileobj(plain, stream)
        rows = [
            ("400 MB of text lines", *rates(text)),
            ("the same, shuffled", *rates(text, "--shuffle")),
            ("the same, as one .gz file", *rates(packed)),
            ("4,000 photos of 63 kB, resized to 256", *rates(image_inputs.photos(4000), "--resize", 256)),
            ("280 fundus photographs of 1 MB", *rates(image_inputs.fundus(280), "--preset", "fundus")),
        ]
    yield Table("one worker", ("source", "records/s", "MB/s of source"), rows)


def from_buckets() -> Iterator[Table]:
    rows = []
    for scheme in ("gs", "s3"):
        with scratch() as folder, programs.running(scheme, folder) as port, Proxy(port) as proxy:
            programs.create_bucket(scheme, port, "photos")
            os.environ.update(programs.environment(proxy.port))
            source, found = upload(image_inputs.photos(2000), f"{scheme}://photos/in"), []
            for latency in (0, LATENCY):
                proxy.latency = latency
                found.append(rates(source, "--resize", 256)[0])
        rows.append((f"`{scheme}://`", *found))
    yield Table("from buckets", ("files/s", "no latency", "50 ms a request"), rows)
