"""Which features a load reads, and which are a model's inputs and label."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.features import Feature
from tfshard.core.dataset.tokens import INPUT_IDS, SEGMENT_IDS, token_feature
from tfshard.core.index.classes import Classes
from tfshard.core.reading.description import Description
from tfshard.core.reading.labels import OBJECT_LABELS
from tfshard.core.reading.survey import OBJECT_PREFIX
from tfshard.loading.fields import BOX, KEYPOINT, PRESENT, RECORD, RECORD_ID, Field, fields_of
from tfshard.loading.options import Augment, LoadOptions, is_layer

Task = Literal["inputs", "value", "class", "classes", "mask", "detection", "next token"]

_log = logging.getLogger("tfshard")


@dataclass(frozen=True)
class Plan:
    """Attributes:
    fields: All that is parsed, by key. Some serve only to shape or move the others.
    outputs: The keys that are yielded; with a task, the model's inputs.
    """

    fields: Mapping[str, Field]
    outputs: tuple[str, ...]
    task: Task | None = None
    label: str | None = None
    classes: Classes = Classes()  # noqa: RUF009
    id_key: str | None = None

    @property
    def pictures(self) -> list[Field]:
        """Images come first: the first one sets the geometry."""
        return sorted((f for f in self.fields.values() if f.is_picture), key=lambda f: f.role != "image")

    @property
    def has_boxes(self) -> bool:
        return all(key in self.fields for key in BOX)


def needs_classes(described: Description, options: LoadOptions) -> bool:
    """Whether a supervised load must know every class, and not only pass on the stored label."""
    label = described.features[described.label or ""]
    return options.one_hot or described.label in OBJECT_LABELS or label.shape != () or label.type == "bytes"


def label_field(described: Description) -> Field:
    """For balancing, which needs one class for each record."""
    label = described.label or ""
    if not described.classes or described.features[label].shape != () or described.features[label].sequence:
        raise UsageError(
            "balance needs one class for each record. Weigh the classes with class_weights() instead."
        )
    (field,) = fields_of({label: replace(described.features[label], optional=True)})
    return replace(field, default=b"" if field.is_text else -1)


def plan_of(described: Description, options: LoadOptions) -> Plan:
    features = described.features or {RECORD: Feature("bytes")}
    if described.sampled and described.features:
        features = {name: replace(feature, optional=True) for name, feature in features.items()}
    known = {field.key: field for field in fields_of(features, options.decode)}
    key_of = {name: key for key, field in known.items() for name in (field.name, key)}

    def key(name: Any) -> str:
        if name not in key_of:
            listed = ", ".join(list(known)[:40]) + ", ..." * (len(known) > 40)
            raise UsageError(
                f"there is no feature {name!r}.{nearest(str(name), key_of)} There are: {listed}."
            )
        return key_of[name]

    defaults = {key(name): value for name, value in options.defaults.items()}
    if not options.with_mask:
        known = {name: replace(field, warns=field.role == "image") for name, field in known.items()}
    if described.label in key_of and known[key(described.label)].role == "value":
        missing = {"int64": -1, "float": float("nan"), "bytes": b""}
        defaults.setdefault(key(described.label), missing[features[described.label].type])
    known |= {name: replace(known[name], default=_default(known[name], v)) for name, v in defaults.items()}
    columns = None if options.columns is None else tuple(dict.fromkeys(map(key, options.columns)))
    if columns == ():
        raise UsageError("columns is empty. Name at least one feature, or leave it out.")
    plan = Plan(known, columns or tuple(known))
    if options.with_id:
        plan = replace(plan, id_key=RECORD_ID if options.with_id is True else key(options.with_id))
        if options.with_id is True and RECORD_ID in known:
            raise UsageError(
                f"the records have a feature {RECORD_ID} of their own. Give with_id={RECORD_ID!r}."
            )
    if (
        options.supervised
        and options.label in (None, True)
        and token_feature(described.features) == SEGMENT_IDS
    ):
        plan = replace(plan, outputs=columns or (INPUT_IDS,), task="next token", label=INPUT_IDS)
    elif options.supervised:
        named = key(options.label) if isinstance(options.label, str) else None
        masks = [
            field.key
            for field in known.values()
            if field.role == "mask" and described.label not in OBJECT_LABELS
        ]
        label = named or next(iter(masks), None) or key_of.get(described.label or "")
        classes = described.classes if label == key_of.get(described.label or "") else Classes()
        plan = _supervised(replace(plan, label=label, classes=classes), columns, options)
    needed = _needed(plan)
    return _checked(replace(plan, fields={k: field for k, field in known.items() if k in needed}), options)


def _default(field: Field, value: Any) -> Any:
    decimal = field.dtype.startswith("float")
    kinds: Any = str | bytes if field.is_text else int | float if decimal else int
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, kinds):
        raise UsageError(
            f"the default {value!r} does not fit {field.key}, which holds {'text' if field.is_text else field.dtype}."
        )
    return float(value) if decimal and not field.is_text else value


def _supervised(plan: Plan, columns: tuple[str, ...] | None, options: LoadOptions) -> Plan:
    task = _task(plan, options)
    others = [field for field in plan.fields.values() if field.key not in (plan.label, plan.id_key)]
    if columns is None:
        shapes = {size for field in others for size in field.sizes}
        chosen = [f for f in others if f.is_model_input] or [f for f in others if f.name not in shapes]
        if text := [field.key for field in chosen if field.is_text]:
            _log.warning(
                "tfshard: supervised=True leaves out the text columns %s. To keep one, name it in columns=.",
                ", ".join(text),
            )
        inputs = [field.key for field in chosen if not field.is_text]
    else:
        inputs = [key for key in columns if key != plan.label]
    if not inputs:
        raise UsageError("there is no image or number to be a model's input. Name the inputs in columns=.")
    return replace(plan, outputs=tuple(inputs), task=task, label=None if task == "inputs" else plan.label)


def _task(plan: Plan, options: LoadOptions) -> Task:
    if options.label is False:
        return "inputs"
    if plan.label is None:
        raise UsageError("no feature is known to be the label. Name it with label=, or give label=False.")
    field = plan.fields[plan.label]
    if field.is_picture:
        return "mask"
    if plan.label in OBJECT_LABELS and plan.has_boxes:
        return "detection"
    if plan.classes and field.role == "value" and not field.feature.sequence:
        return "class" if field.feature.shape == () else "classes"
    if field.is_text:
        raise UsageError(
            f"the label {plan.label} is text with no class list. Convert with --label {plan.label}."
        )
    return "value"


def _needed(plan: Plan) -> set[str]:
    keys = {*plan.outputs, *filter(None, (plan.label, plan.id_key))} & plan.fields.keys()
    # Which objects a crop leaves is decided by their boxes, and a keypoint needs all of its parts.
    if any(key.startswith(OBJECT_PREFIX) for key in keys):
        keys |= set(BOX)
    if plan.task == "next token":
        keys.add(SEGMENT_IDS)
    if keys & set(KEYPOINT):
        keys |= set(KEYPOINT)
    if plan.task == "detection" or f"{OBJECT_PREFIX}mask" in keys:
        keys |= {field.key for field in plan.pictures[:1]}
    return keys | {size for key in keys & plan.fields.keys() for size in plan.fields[key].sizes}


def _checked(plan: Plan, options: LoadOptions) -> Plan:
    """An option that could have no effect is refused, not ignored."""
    if options.image_size and not plan.pictures:
        raise UsageError("image_size resizes images, and none is being loaded. Leave it out.")
    for_images = any(isinstance(each, Augment) or is_layer(each) for each in options.augment)
    if for_images and not any(field.role == "image" for field in plan.pictures):
        raise UsageError("this augmentation changes images, and none is being loaded. Leave it out.")
    if options.with_mask and (taken := [key for key in plan.fields if key + PRESENT in plan.fields]):
        raise UsageError(f"with_mask would replace the feature {taken[0]}{PRESENT}. Leave it out of columns.")
    if options.one_hot and plan.task not in ("class", "classes"):
        raise UsageError("one_hot needs a label that is one of the dataset's classes. Leave it out.")
    if (options.max_boxes or options.box_format != "xyxy") and plan.task != "detection":
        raise UsageError("max_boxes and box_format are for records with boxes. Leave them out.")
    if plan.task == "detection" and not plan.pictures:
        raise UsageError("these records have boxes but no image. Load them without supervised=True.")
    return plan
