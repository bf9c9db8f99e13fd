"""Seeded hashes. Splits and shuffles are made of them, so their values must never change."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def digest(*parts: Any) -> str:
    """A name for JSON values."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def hash_text(text: str) -> int:
    data = text.encode("utf-8", "surrogateescape")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def hash_texts(texts: Iterable[str]) -> Hashes:
    """As `hash_text`, without a call for each."""
    blake = hashlib.blake2b
    digests = [blake(text.encode("utf-8", "surrogateescape"), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def salted(hashes: NDArray[Any], purpose: str, seed: int) -> Hashes:
    """Scrambles hashes or positions, independently for each purpose and seed (SplitMix64's finaliser)."""
    mixed = hashes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(
        hash_text(f"{purpose}:{seed}")
    )
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))
