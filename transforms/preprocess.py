"""`Preprocess`."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.jobs.dicts.batching import quote
from tfshard.core.jobs.dicts.preprocessing import Preprocessing
from tfshard.core.jobs.recipe import build_groups
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.steps.registry import as_step
from tfshard.transforms.base import NAMESPACE
from tfshard.transforms.rejecting import RECORD, REJECTS, Rejecting


class Preprocess(Rejecting):
    """Runs steps on dicts, and gives dicts in which each picture has become `image/encoded` and its kin.

    A record that cannot be processed fails the pipeline, unless `with_rejects` asks for those.

    Args:
        steps: Steps, and functions of a record, in the order that they run.
        image: The key, or keys, whose value is a picture: a file's bytes, a path, an array or a Pillow image.
        options: How pictures are stored, as in `tfshard.convert`: `image_format`, `quality`, `channels` and so on.
    """

    def __init__(self, *steps: Any, image: str | Sequence[str] = "image", **options: Any) -> None:
        super().__init__()
        pictures = build_groups({"pictures": PictureOptions}, options, also=("image",))["pictures"]
        images = (image,) if isinstance(image, str) else tuple(image)
        self._preprocessing = Preprocessing(tuple(map(as_step, steps)), images, pictures)

    def expand(self, records: beam.PCollection) -> Any:
        self.check_input(records)
        apply = beam.ParDo(_Preprocess(self._preprocessing, self._gives_rejects))
        done = records | "Steps" >> apply.with_output_types(RECORD).with_outputs(REJECTS, main="records")
        return self.outputs(done.records, done[REJECTS])


class _Preprocess(beam.DoFn):
    def __init__(self, preprocessing: Preprocessing, gives_rejects: bool) -> None:
        super().__init__()
        self._preprocessing, self._gives_rejects = preprocessing, gives_rejects

    def process(self, record: Any) -> Iterator[Any]:
        made = self._preprocessing(record)
        outcome = "rejected" if isinstance(made, Rejected) else "converted" if made else "filtered"
        Metrics.counter(NAMESPACE, f"preprocess_{outcome}").inc()
        if not isinstance(made, Rejected):
            yield from made
        elif self._gives_rejects:
            yield beam.pvalue.TaggedOutput(
                REJECTS, {"record": record, "reason": made.reason, "detail": made.detail}
            )
        else:
            raise DataError(
                f"Preprocess rejected {quote(record)}: {str(made).rstrip('.')}. To go on without such records, use "
                "Preprocess(...).with_rejects()."
            )
