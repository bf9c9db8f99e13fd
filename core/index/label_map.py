"""Label maps: the Object Detection API's pbtxt, a YOLO data.yaml, TF-Slim's `0:daisy`, or one name a line."""

import functools
import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from tfshard.core import storage
from tfshard.core.base.documents import parsed
from tfshard.core.base.errors import UsageError
from tfshard.core.base.text import lines_of, text_of
from tfshard.core.index.classes import Classes

LABEL_MAP = "label_map.pbtxt"

_ESCAPED = re.compile(r'[\x00-\x1f\x7f"\\]')


@dataclass(frozen=True)
class LabelMap:
    """Attributes:
    written: Each class's id as the file has it, which may be 0.
    aliases: The class that another name stands for: a pbtxt's `name`, where there is a `display_name`.
    """

    written: dict[str, int]
    aliases: dict[str, str] = field(default_factory=dict)

    def classes(self, texts: Container[str] = ()) -> Classes:
        """With the ids as written. A class that has two names gets the one in `texts`."""
        other = {name: alias for alias, name in self.aliases.items() if alias in texts}
        return Classes.from_ids({other.get(name, name): id_ for name, id_ in self.written.items()})


def read_label_map(path: str) -> LabelMap:
    if storage.stat(path) is None:
        raise UsageError(f"the label map {path} does not exist. Check its path.")
    return parse_label_map(storage.read(path), path)


def parse_label_map(data: bytes, path: str) -> LabelMap:
    text = text_of(data)
    try:
        if path.lower().endswith(".pbtxt") or re.search(r"^\s*item\s*:?\s*\{", text, re.MULTILINE):
            label_map = _from_pbtxt(text)
        elif path.lower().endswith((".yaml", ".yml", ".json")):
            document = load_yaml(text)
            label_map = LabelMap(
                named_ids(document.get("names", document) if isinstance(document, dict) else document)
            )
        else:
            label_map = _from_lines(lines_of(data))
        ids = list(label_map.written.values())
        if not ids or min(ids) < 0 or max(ids) >= 2**63 or len(set(ids)) < len(ids):
            raise ValueError("each class needs an id of its own, from 0 up" if ids else "it has no classes")
    except ValueError as error:
        raise UsageError(f"{path} is not a usable label map: {str(error).rstrip('.')}.") from None
    return label_map


def to_pbtxt(classes: Classes) -> bytes:
    def quoted(name: str) -> str:
        return '"' + _ESCAPED.sub(lambda match: f"\\{ord(match[0]):03o}", name) + '"'

    items = (f"item {{\n  id: {id_}\n  name: {quoted(name)}\n}}\n" for name, id_ in classes.id_of.items())
    return "".join(items).encode()


def load_yaml(text: str) -> Any:
    """Every scalar stays text, so that the classes `no` and `007` keep their names. Raises ValueError."""
    import yaml

    try:
        return parsed(functools.partial(yaml.load, Loader=yaml.BaseLoader), text)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>",', "at").split())) from None


def named_ids(names: Any) -> dict[str, int]:
    """Ids from a list of names, which counts from 0, or from a mapping in either direction."""
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError("expected a list of names, or numbers with their names")
    if all(key.isdecimal() for key in names):
        return told_apart((name, int(key)) for key, name in names.items())
    if all(value.isdecimal() for value in names.values()):
        return {name: int(value) for name, value in names.items()}
    raise ValueError("expected a list of names, or numbers with their names")


def told_apart(classes: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Two classes of one name stay two: each gets its id in brackets. One with no name gets its id."""
    pairs = list(dict.fromkeys((name.strip() or str(id_), id_) for name, id_ in classes))
    uses = Counter(name for name, _ in pairs)
    return {name if uses[name] == 1 else f"{name} ({id_})": id_ for name, id_ in pairs}


def _from_lines(lines: list[str]) -> LabelMap:
    if lines and lines[0].startswith("# label:color_rgb"):  # CVAT's, beside its Pascal VOC export
        lines = [line.rsplit(":", 3)[0] for line in lines[1:]]
    numbered = [match for line in lines if (match := re.fullmatch(r"([0-9]{1,18}):\s*(.+)", line))]
    if len(numbered) == len(lines):
        return LabelMap(told_apart((match[2], int(match[1])) for match in numbered))
    return LabelMap(named_ids(lines))


def _from_pbtxt(text: str) -> LabelMap:
    from google.protobuf import text_format

    try:
        items = text_format.Parse(text, _message_class()(), allow_unknown_field=True).item
    except text_format.ParseError as error:
        raise ValueError(f"line {error}"[:300]) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not all(item.HasField("id") and (item.name or item.display_name) for item in items):
        raise ValueError("each item needs an id and a name")
    written = told_apart((item.display_name or item.name, item.id) for item in items)
    if len(set(written.values())) < len(written):
        raise ValueError("two items have the same id")
    name_of = {id_: name for name, id_ in written.items()}
    return LabelMap(
        written, {item.name: name_of[item.id] for item in items if item.name and item.display_name}
    )


@functools.cache
def _message_class() -> Any:
    """The fields of the Object Detection API's StringIntLabelMap that matter here."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="label_map.proto")
    item = file.message_type.add(name="Item")
    item.field.add(name="name", number=1, type=kinds.TYPE_STRING)
    item.field.add(name="id", number=2, type=kinds.TYPE_INT64)
    item.field.add(name="display_name", number=3, type=kinds.TYPE_STRING)
    file.message_type.add(name="LabelMap").field.add(
        name="item", number=1, type=kinds.TYPE_MESSAGE, type_name=".Item", label=kinds.LABEL_REPEATED
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))
