"""What tfshard is measured against. Each runs in a process of its own, some in their own environment."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def decode(source: str) -> None:
    """Only decodes, at a quarter of the size, on 2 threads. It prints its seconds, less imports."""
    import simplejpeg  # type: ignore[import-untyped, unused-ignore]

    def one(path: Path) -> None:
        data = path.read_bytes()
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        simplejpeg.decode_jpeg(data, min_height=-(-height // 4), min_width=-(-width // 4))

    start = time.perf_counter()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(one, _files(source)))
    print(time.perf_counter() - start)


def img2dataset(source: str, output: str) -> None:
    """With its hashing and EXIF reading off, and few threads, which suits local files best."""
    from img2dataset import download  # type: ignore[import-not-found, unused-ignore]

    files = _files(source)
    listing = Path(f"{output}.txt")
    listing.write_text("".join(f"{path.as_uri()}\n" for path in files))
    download(
        str(listing),
        output_folder=output,
        output_format="tfrecord",
        image_size=256,
        resize_mode="border",
        encode_quality=95,
        processes_count=2,
        thread_count=4,
        number_sample_per_shard=-(-len(files) // 2),
        compute_hash=None,
        extract_exif=False,
    )


def tfds(source: str, output: str) -> None:
    import tensorflow_datasets as datasets  # type: ignore[import-not-found, unused-ignore]

    # It would otherwise wait for its public bucket, which this process cannot reach.
    datasets.core.utils.gcs_utils._is_gcs_disabled = True
    datasets.disable_progress_bar()

    class Photos(datasets.core.GeneratorBasedBuilder):
        VERSION = datasets.core.Version("1.0.0")

        def _info(self) -> Any:
            label = datasets.features.ClassLabel(names=sorted(path.name for path in Path(source).iterdir()))
            return datasets.core.DatasetInfo(
                builder=self,
                features=datasets.features.FeaturesDict({"image": datasets.features.Image(), "label": label}),
            )

        def _split_generators(self, manager: Any) -> dict[str, Any]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
            return ((path.name, {"image": str(path), "label": path.parent.name}) for path in _files(source))

    Photos(data_dir=output).download_and_prepare()


def busy_step(record: dict[str, Any]) -> dict[str, Any]:
    """Some milliseconds of pure Python."""
    total = 0
    for value in record["image"].tobytes()[:200_000]:
        total = (total * 31 + value) % 1_000_003
    return record | {"checksum": total}


def _files(source: str) -> list[Path]:
    return sorted(Path(source).glob("*/*.jpg"), key=lambda path: path.name)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
