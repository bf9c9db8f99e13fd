"""The options of downloading."""

from dataclasses import dataclass

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Settings, option, parse_duration, parse_size

USUAL_LOSS = "50%"
"""A list that is some years old has often lost a third of its links."""


@dataclass(frozen=True)
class DownloadOptions(Settings):
    """Downloading"""

    download: bool = option(False, "Fetch the files whose http or https addresses a list gives.")
    checksum_column: str | None = option(
        None,
        "The column with each file's MD5, SHA-1, SHA-256 or SHA-512, in hex or Base64.",
        metavar="COLUMN",
    )
    download_connections: int = option(
        128, "How many downloads each worker has under way.", metavar="N", minimum=1, recorded=False
    )
    download_per_host: int = option(
        16,
        "How many downloads one machine has under way from one host.",
        metavar="N",
        minimum=1,
        recorded=False,
    )
    download_timeout: float = option(
        30.0,
        "The longest that one try may take.",
        metavar="TIME",
        parse=parse_duration,
        minimum=0.001,
        unset="30s",
        recorded=False,
    )
    download_retries: int = option(
        2, "How often to try again after a fault that may pass.", metavar="N", minimum=0, recorded=False
    )
    download_max_size: int = option(
        32_000_000, "Reject a larger file.", metavar="SIZE", parse=parse_size, minimum=1, unset="32MB"
    )
    allow_private_addresses: bool = option(
        False, "Also fetch from this machine and from private networks. Only for a list that you trust."
    )

    def check(self) -> None:
        if not self.download and (given := self.given()):
            raise UsageError(f"{given[0]} is for downloading. Give --download too.")
