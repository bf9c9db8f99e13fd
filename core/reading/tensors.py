"""Arrays as other tools store them: what `tf.io.serialize_tensor` writes, and TensorFlow Datasets' encodings."""

import functools
import math
import zlib
from typing import Any

import numpy as np

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Feature

# TensorFlow's numbers for its types, each with the field that holds the values unless they are raw bytes.
_TYPES = {
    1: ("float32", "floats"), 2: ("float64", "doubles"), 3: ("int32", "ints"), 4: ("uint8", "ints"),
    5: ("int16", "ints"), 6: ("int8", "ints"), 8: ("complex64", ""), 9: ("int64", "longs"), 10: ("bool", "bools"),
    17: ("uint16", "ints"), 18: ("complex128", ""), 19: ("float16", ""), 22: ("uint32", ""), 23: ("uint64", ""),
}  # fmt: skip


def parse_tensor(data: bytes) -> np.ndarray | None:
    """None for anything but a serialized tensor of numbers."""
    from google.protobuf import message, unknown_fields

    if len(data) < 4 or data[0] != 0x08 or data[1] not in _TYPES or data[2] != 0x12:
        return None
    try:
        tensor = _message_class().FromString(data)
    except message.DecodeError:
        return None
    shape = [dim.size for dim in tensor.shape.dims]
    if tensor.dtype != data[1] or len(unknown_fields.UnknownFieldSet(tensor)) or len(shape) > 32:
        return None
    name, field = _TYPES[tensor.dtype]
    dtype, count = np.dtype(name).newbyteorder("<"), math.prod(shape)
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 1 << 31:
        return None
    if len(tensor.content) == count * dtype.itemsize:
        return np.frombuffer(bytearray(tensor.content), dtype).reshape(shape)
    values = getattr(tensor, field) if field else ()
    return np.array(values).astype(dtype).reshape(shape) if len(values) == count else None


def decoded_array(name: str, values: list[Any], feature: Feature, shape: list[int]) -> np.ndarray:
    """The array that the stored values of a feature with an `encoding` stand for. `shape` is one stored beside it."""
    dims = (
        shape
        if len(shape) == len(feature.dims or ())
        else [-1 if n is None else n for n in feature.dims or ()]
    )
    try:
        if feature.encoding == "tensor":
            if (array := parse_tensor(values[0])) is None:
                raise ValueError("it is no serialized tensor")
            return array[()]
        if feature.encoding == "numbers":
            flat = np.array(values, np.float32 if feature.type == "float" else np.int64).astype(feature.dtype)
        else:
            parts = map(zlib.decompress, values) if feature.encoding == "zlib" else values
            flat = np.frombuffer(bytearray().join(parts), np.dtype(feature.dtype).newbyteorder("<"))
        return flat.reshape(dims)[()]
    except (ValueError, zlib.error) as error:
        raise DataError(f'feature "{name}" is not what its description says: {error}.') from None


def encoded_array(array: np.ndarray, feature: Feature) -> Any:
    """The values that store an array as `feature` has its arrays."""
    if feature.type != "bytes":
        return array.ravel().astype(np.float32 if feature.type == "float" else np.int64)
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    if feature.encoding == "tensor":
        number = next(number for number, (name, _) in _TYPES.items() if name == array.dtype.name)
        tensor = _message_class()(dtype=number, content=array.tobytes())
        tensor.shape.SetInParent()
        for size in array.shape:
            tensor.shape.dims.add(size=size)
        return tensor.SerializeToString()
    pack = zlib.compress if feature.encoding == "zlib" else bytes
    return pack(array.tobytes()) if feature.shape == () else [pack(part.tobytes()) for part in array]


@functools.cache
def _message_class() -> Any:
    """The fields of TensorFlow's TensorProto that hold numbers."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="tensor.proto", syntax="proto3")
    file.message_type.add(name="Dim").field.add(name="size", number=1, type="TYPE_INT64")
    file.message_type.add(name="Shape").field.add(
        name="dims", number=2, type="TYPE_MESSAGE", type_name=".Dim", label="LABEL_REPEATED"
    )
    fields = file.message_type.add(name="Tensor").field
    fields.add(name="dtype", number=1, type="TYPE_INT32")
    fields.add(name="shape", number=2, type="TYPE_MESSAGE", type_name=".Shape")
    fields.add(name="content", number=4, type="TYPE_BYTES")
    lists = {5: "floats FLOAT", 6: "doubles DOUBLE", 7: "ints INT32", 10: "longs INT64", 11: "bools BOOL"}
    for number, (name, kind) in zip(lists, map(str.split, lists.values()), strict=True):
        fields.add(name=name, number=number, type=f"TYPE_{kind}", label="LABEL_REPEATED")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Tensor"))
