"""What fitting and packing are measured against. Each prints JSON, and most run in an environment of their own."""

import importlib.metadata
import json
import sys
import time
from pathlib import Path
from typing import Any

NUMBERS, IDS = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]


def transform(source: str, output: str) -> dict[str, Any]:
    """tf.Transform's vocabularies and z-scores, written as gzip TFRecords. Its imports are not timed."""
    import apache_beam as beam
    import tensorflow as tf
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tfx_bsl.public import tfxio

    def on_values(column: Any, values: Any) -> Any:
        return tf.SparseTensor(column.indices, values, column.dense_shape)

    def preprocessing(row: dict[str, Any]) -> dict[str, Any]:
        made = {
            name: tft.scale_to_z_score(on_values(row[name], tf.cast(row[name].values, tf.float64)))
            for name in NUMBERS
        }
        made = {name: on_values(each, tf.cast(each.values, tf.float32)) for name, each in made.items()}
        return {**row, **made} | {
            name: tft.compute_and_apply_vocabulary(row[name], num_oov_buckets=1) for name in IDS
        }

    start = time.perf_counter()
    spec = {
        name: tf.io.VarLenFeature(tf.string if name in IDS else tf.int64)
        for name in ("label", *NUMBERS, *IDS)
    }
    rows = tfxio.CsvTFXIO(
        source, list(spec), schema=tft.DatasetMetadata.from_feature_spec(spec).schema, skip_header_lines=1
    )
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(f"{output}-temp"):
        batches = pipeline | rows.BeamSource(), rows.TensorAdapterConfig()
        made, _ = batches | tft_beam.AnalyzeAndTransformDataset(preprocessing, output_record_batches=True)
        made | tft_beam.EncodeTransformedDataset() | beam.io.WriteToTFRecord(output, file_name_suffix=".gz")
    return {"seconds": time.perf_counter() - start, "version": tft.__version__}


def bare(source: str, tokenizer: str) -> dict[str, Any]:
    """Only `encode_batch` is timed, on all cores, with the texts in memory and the ids left where they are."""
    import tokenizers

    compiled, seconds, tokens = tokenizers.Tokenizer.from_file(tokenizer).compile(), 0.0, 0
    with open(source) as stream:
        while texts := [json.loads(line)["text"] for line in stream.readlines(16_000_000)]:
            start = time.perf_counter()
            encodings = compiled.encode_batch(texts)
            seconds += time.perf_counter() - start
            tokens += sum(map(len, encodings)) + len(texts)
    return {"seconds": seconds, "tokens": tokens, "version": f"tokenizers {tokenizers.__version__}"}


def datatrove(source: str, tokenizer: str, output: str) -> dict[str, Any]:
    """`source` is a folder of two files, one for each worker. It writes 16-bit ids, and does not shuffle."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    start = time.perf_counter()
    writer = DocumentTokenizer(
        output, tokenizer, eos_token="<|endoftext|>", shuffle_documents=False, batch_size=1000
    )
    LocalPipelineExecutor(
        [JsonlReader(source), writer], tasks=2, logging_dir=f"{output}-logs", start_method="fork"
    ).run()
    seconds, files = time.perf_counter() - start, list(Path(output).iterdir())
    return {
        "seconds": seconds,
        "tokens": sum(file.stat().st_size for file in files if file.suffix == ".ds") // 2,
        "bytes": sum(file.stat().st_size for file in files),
        "version": ", ".join(
            f"{name} {importlib.metadata.version(name)}" for name in ("datatrove", "tokenizers")
        ),
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
