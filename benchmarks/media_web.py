"""Downloads a list from a server on loopback that waits before each answer. It runs in a network of its own.

`python -m benchmarks.media_web FOLDER COUNT PYTHON` prints the rates of tfshard and of img2dataset, which PYTHON has.
"""

import asyncio
import json
import multiprocessing
import socket
import sys
from pathlib import Path

from benchmarks.measure import converted, run, scratch

LATENCY = 0.05
HOSTS = [f"127.0.0.{number}" for number in range(1, 33)]
_PEER = """
import sys, img2dataset
img2dataset.download(
    sys.argv[1], input_format="csv", output_folder=sys.argv[2], output_format="tfrecord", image_size=256,
    resize_mode="border", encode_quality=95, processes_count=2, thread_count=int(sys.argv[3]),
    number_sample_per_shard=int(sys.argv[4]), compute_hash=None, extract_exif=False,
)
"""
_THREADS = 16


def serve(sockets: list[socket.socket], photos: list[bytes]) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while request := await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(LATENCY)
                body = photos[int(request.split()[1][1:-4]) % len(photos)]
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def forever() -> None:
        servers = [await asyncio.start_server(answer, sock=each) for each in sockets]
        await servers[0].serve_forever()

    asyncio.run(forever())


def main(source: str, count: int, python: str) -> None:
    photos = [path.read_bytes() for path in sorted(Path(source).glob("*/*.jpg"))]
    sockets = [socket.create_server((host, 0), backlog=1024) for host in HOSTS]
    server = multiprocessing.get_context("fork").Process(target=serve, args=(sockets, photos), daemon=True)
    server.start()
    places = [":".join(map(str, each.getsockname())) for each in sockets]
    with scratch() as folder:
        listing = folder / "list.csv"
        listing.write_text(
            "url\n" + "".join(f"http://{places[at % len(places)]}/{at}.jpg\n" for at in range(count))
        )
        ours = converted(
            listing, "--download", "--allow-private-addresses", "--resize", 256, "--resize-mode", "pad"
        )
        theirs = run(python, "-c", _PEER, listing, folder / "out", _THREADS, count // 2)
        written = sum(json.loads(path.read_text())["successes"] for path in folder.glob("out/*_stats.json"))
    assert json.loads(ours.stdout)["records"] == written == count
    print(json.dumps([count / ours.seconds, count / theirs.seconds, ours.peak_bytes]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
