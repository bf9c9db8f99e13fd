"""What may be fetched and kept, and when to ask again. None of this touches the network."""

import base64
import binascii
import contextlib
import email.utils
import hashlib
import ipaddress
import re
import time
from collections.abc import Iterable

from tfshard.core.base.errors import Rejected

AGENT = "tfshard"
_OPT_OUTS = frozenset({"noai", "noimageai", "noindex", "noimageindex", "none"})
# These take a value after a colon. Any other word before a colon names the crawler that the rest is for.
_WITH_VALUES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")
_HASHES = {16: "md5", 20: "sha1", 32: "sha256", 64: "sha512"}
# IPv6 addresses whose last four bytes are an IPv4 address: mapped, compatible, and those of NAT64.
_HOLDING_IPV4 = tuple(map(ipaddress.IPv6Network, ("::ffff:0:0/96", "::/96", "64:ff9b::/96")))


def is_public(host: str) -> bool:
    """False also for what is no plain address, such as `127.1`, which the system would still connect to."""
    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _HOLDING_IPV4):
            return is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
        if address.sixtofour or address.teredo or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def opt_out(headers: Iterable[str]) -> str | None:
    """The directive, among the values of `X-Robots-Tag`, with which a site refuses to have a file collected."""
    for header in headers:
        for_us = True
        for part in header.lower().split(","):
            name, colon, rest = (each.strip() for each in part.partition(":"))
            if colon and name not in _WITH_VALUES and re.fullmatch(r"[\w*-]+", name):
                for_us, name = name in (AGENT, "*"), rest
            if for_us and (found := _OPT_OUTS.intersection(name.split())):
                return min(found)
    return None


def seconds_to_wait(retry_after: str | None) -> float | None:
    """The header has either seconds or a date."""
    if retry_after and re.fullmatch(r"\s*\d{1,9}\s*", retry_after, re.ASCII):
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        if retry_after and (date := email.utils.parsedate_tz(retry_after)):
            return max(email.utils.mktime_tz(date) - time.time(), 0)
    return None


def parse_checksum(text: str) -> tuple[str, bytes]:
    """Its length tells which hash it is."""
    text = text.rpartition(":")[2]
    for decode in (bytes.fromhex, lambda each: base64.b64decode(each, validate=True)):
        with contextlib.suppress(ValueError, binascii.Error):
            if len(value := decode(text)) in _HASHES:
                return _HASHES[len(value)], value
    raise Rejected("not a checksum", f"{text[:80]!r} is no MD5, SHA-1, SHA-256 or SHA-512")


def check_sum(data: bytes, name: str, wanted: bytes) -> None:
    if (found := hashlib.new(name, data, usedforsecurity=False).digest()) != wanted:
        raise Rejected("wrong checksum", f"its {name} is {found.hex()}")
