"""The report of a dataset, or of anyone's TFRecords."""

from collections.abc import Sequence
from typing import Any

from tfshard.core import storage
from tfshard.core.base.units import counted, size_text
from tfshard.core.dataset.manifest import REJECTS, Manifest
from tfshard.core.dataset.rejects import read_rejects
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.parser_code import parser_code
from tfshard.core.reading.survey import tables_of
from tfshard.report.columns import bytes_section, columns_of, features_section
from tfshard.report.counts import classes_section, masks_section, sizes_section, splits_section
from tfshard.report.gallery import records_section
from tfshard.report.making import recipe_section, rejects_tables, repairs_table
from tfshard.report.markup import Content, tag
from tfshard.report.page import page, title_of
from tfshard.report.sample import Sample, joined
from tfshard.report.stored import Viewer
from tfshard.report.widgets import code, quiet, remarks, tiles

# The TensorFlow program names every file.
_MOST_FILES_IN_CODE = 2000


def report_page(
    collection: Collection, sample: Sample, paths: Sequence[str], shown: int, faults: Sequence[str] = ()
) -> str:
    """`paths` are as the user typed them, and `shown` is how many records to show."""
    described = sample.described
    manifest = collection.manifest if collection.is_dataset else None
    run = read_run(collection.root) if manifest else {}
    viewer = Viewer(
        described.features, described.classes, manifest.recipe if manifest else {}, described.mask_classes
    )
    sections: dict[str, Content] = {
        "Records": records_section(sample, viewer, shown) if sample.records and shown else None,
        "Splits": splits_section(sample),
        "Classes": classes_section(sample),
        **_measured(sample),
        "Inputs": _inputs(manifest, collection.root, run) if manifest else None,
        "Recipe": recipe_section(manifest.recipe) if manifest else None,
        "Loading": _loading(collection, sample, paths),
    }
    kind = "records that are not Examples" if described.kind == "other" else f"tf.train.{described.kind}"
    compression = " and ".join(sorted({file.compression for file in collection.files}))
    facts = [
        "tfshard dataset" if manifest else "TFRecords",
        kind,
        described.layout and f"{described.layout} layout",
        compression.replace("none", "uncompressed"),
    ]
    warnings = [*faults, *run.get("warnings", ()), *collection.notes, *described.notes]
    top = [tiles(_figures(collection, sample, manifest)), remarks(warnings, "warning")]
    return page(title_of(paths), " · ".join(filter(None, facts)), top, sections)


def _figures(collection: Collection, sample: Sample, manifest: Manifest | None) -> dict[str, str]:
    figures = {
        "records": f"{sample.records:,}",
        "size": size_text(sum(file.size for file in collection.files)),
        "shards": f"{len(collection.files):,}",
        "features": f"{len(sample.described.features):,}",
    }
    if classes := sample.described.classes or sample.described.mask_classes:
        figures["classes"] = f"{len(classes):,}"
    if manifest:
        figures |= {
            "repairs": f"{sum(manifest.repairs.values()):,}",
            "rejected": f"{manifest.inputs.rejected:,}",
        }
    return figures


def _measured(sample: Sample) -> dict[str, Content]:
    """The sections that come from the records that were kept."""
    runs = sample.runs
    records = sum(map(len, runs))
    if not (records and sample.described.features):
        return {}
    tables = [table for run in joined(runs) for table in tables_of(run)]
    columns = columns_of(tables, sample.described.features)
    whole = records == sample.records
    basis = quiet(f"From {'all' if whole else 'a sample of'} {counted(records, 'record')}.")
    sizes, total = sizes_section(columns), sum(len(run.bytes) for run in runs)
    masks = masks_section(columns, sample.described.mask_classes)
    return {
        "Mask classes": masks,
        "Image sizes": [basis, sizes] if sizes else None,
        "Features": [basis, features_section(list(columns.values()), records)],
        "Bytes by feature": [basis, bytes_section(list(columns.values()), records, total)],
    }


def _inputs(manifest: Manifest, folder: str, run: dict[str, Any]) -> Content:
    inputs, path = manifest.inputs, storage.join(folder, REJECTS)
    account = (
        f"{inputs.read:,} read: {inputs.converted:,} converted, {inputs.rejected:,} rejected, "
        f"{inputs.filtered:,} filtered."
    )
    return [
        tag("p", account),
        repairs_table(manifest.repairs),
        rejects_tables(manifest.rejects, read_rejects(path) if storage.stat(path) else ()),
        remarks(run.get("notes", ())),
    ]


def _loading(collection: Collection, sample: Sample, paths: Sequence[str]) -> Content:
    described = sample.described
    supervised = ", supervised=True" * bool(described.label)
    supervised += ', box_format="xyxy"' * (described.layout == "Object Detection")
    lines = [
        "import tfshard\n",
        f"data = tfshard.open({paths[0] if len(paths) == 1 else list(paths)!r})",
        f"batches = data[{next(iter(collection.splits))!r}].load(batch_size=32{supervised})",
    ]
    few = len(collection.files) <= _MOST_FILES_IN_CODE
    plain = code(parser_code(collection, described)) if few else quiet("tfshard inspect --code prints it.")
    return [code("\n".join(lines)), tag("details", tag("summary", "With TensorFlow alone"), plain)]
