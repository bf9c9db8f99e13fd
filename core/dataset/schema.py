"""The features as a TensorFlow Metadata schema in text form, which TFX and tfx-bsl read."""

from tfshard.core.base.features import Feature, Features

_TYPES = {"int64": "INT", "float": "FLOAT", "bytes": "BYTES"}
# The name under which tfx-bsl looks for a SequenceExample's feature lists.
_SEQUENCE = "##SEQUENCE##"


def schema_text(features: Features) -> bytes:
    lines = [_feature(name, feature) for name, feature in features.items() if not feature.sequence]
    if steps := [_feature(name, feature) for name, feature in features.items() if feature.sequence]:
        inner = "".join(f"    {line}\n" for line in steps)
        lines.append(
            f'feature {{\n  name: "{_SEQUENCE}"\n  type: STRUCT\n  struct_domain {{\n{inner}  }}\n}}'
        )
    return "".join(f"{line}\n" for line in lines).encode()


def _feature(name: str, feature: Feature) -> str:
    fields = [f'name: "{_escaped(name)}"', f"type: {_TYPES[feature.type]}"]
    if not feature.sequence:
        if not feature.optional:
            fields.append("presence { min_fraction: 1 min_count: 1 }")
        length = feature.shape[0] if feature.shape else 1
        if length is not None and feature.optional:
            fields.append(f"value_count {{ min: {length} max: {length} }}")
        elif length is not None:
            fields.append(f"shape {{ dim {{ size: {length} }} }}" if feature.shape else "shape { }")
    return f"feature {{ {' '.join(fields)} }}"


def _escaped(name: str) -> str:
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in name.encode()
    )
