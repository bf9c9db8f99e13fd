"""Tokenisers of Hugging Face's `tokenizers` and of SentencePiece, from the bytes of their files."""

import contextlib
import functools
import itertools
import json
import os
import re
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.extras import imported
from tfshard.core.dataset.manifest import TOKENIZER
from tfshard.core.jobs.preparing.fitted import Fits, Fitted, Tokenizing
from tfshard.core.sources.preparing import TokenOptions

Ids = tuple[NDArray[np.int64], NDArray[np.int64]]
"""Those of some texts end to end, and how many each text has."""

_JSON, _MODEL, _CONFIG = f"{TOKENIZER}json", f"{TOKENIZER}model", "tokenizer_config.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.json)(?<!\.model)")
_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")
# From this many tokens in a text on, a copy of each array is quicker than a list of all ids.
_LONG_TEXT = 64


class Tokenizer(Protocol):
    size: int

    def ids(self, texts: list[str], special: bool, limit: int | None) -> tuple[Ids, int]:
        """With how many texts were cut to the limit."""

    def id_of(self, token: str) -> int | None: ...

    def own_end(self) -> int | None: ...

    def special_count(self) -> int: ...


@functools.lru_cache(maxsize=2)
def tokenizer_of(file: str, content: bytes) -> Tokenizer:
    try:
        return _HuggingFace(content) if file == _JSON else _SentencePiece(content)
    except UsageError:
        raise
    except (ValueError, RuntimeError, OSError) as error:
        raise UsageError(
            f"the tokeniser cannot be read: {str(error).strip()[:200]}. "
            "Give a tokenizer.json, or a SentencePiece model."
        ) from None


def fetch(options: TokenOptions) -> Fits:
    """On the launcher, so that no worker needs the hub or the file. The column is still to be chosen."""
    content, config = _files(str(options.tokenize))
    file = (
        _JSON
        if content.removeprefix(b"\xef\xbb\xbf").lstrip(b" \r\n\t").startswith(b"{") and b"\0" not in content
        else _MODEL
    )
    return configured(options, file, content, _configured_end(config))


def configured(options: TokenOptions, file: str, content: bytes, known_end: str | int | None) -> Fits:
    tokenizer = tokenizer_of(file, content)
    special = file == _JSON and not options.pack if options.special_tokens is None else options.special_tokens
    if special and options.max_tokens and options.max_tokens <= tokenizer.special_count():
        raise UsageError(
            f"--max-tokens {options.max_tokens} leaves no room beside the special tokens. Raise it."
        )
    end = _end(tokenizer, options.end_token, known_end) if options.pack else None
    tokenizing = Tokenizing(file, "", tokenizer.size, special, options.max_tokens, options.keep_text, end)
    return Fits(Fitted(tokenizer=tokenizing), {file: content})


def _end(tokenizer: Tokenizer, given: str | None, known: str | int | None) -> int:
    if given is not None:
        if (end := tokenizer.id_of(given)) is None:
            raise UsageError(
                f'--end-token is "{given}", which is no token of this tokeniser. Name one that is.'
            )
        return end
    candidates = [tokenizer.id_of(known) if isinstance(known, str) else known, tokenizer.own_end()]
    if (end := next((each for each in candidates if each is not None), None)) is None:
        raise UsageError(
            "--pack ends each document with a token, and this tokeniser names none. Give --end-token."
        )
    return end


def _configured_end(config: bytes | None) -> str | None:
    with contextlib.suppress(ValueError, AttributeError):
        values = json.loads(config or b"{}")
        token = values.get("eos_token") or values.get("sep_token")
        return token if isinstance(token, str | None) else token.get("content")
    return None


def _files(name: str) -> tuple[bytes, bytes | None]:
    """The tokeniser, and the settings that lie beside it."""
    path = storage.absolute(os.path.expanduser(name))
    inside = [storage.join(path, each) for each in (_JSON, _MODEL, "spiece.model")]
    for file in filter(storage.stat, [path, *inside]):
        return storage.read(file), storage.read_if_there(storage.join(file.rpartition("/")[0], _CONFIG))
    if not _HUB_NAME.fullmatch(name):
        raise UsageError(
            f"there is no tokeniser at {name}. Give a file, or a name such as openai-community/gpt2."
        )
    hub = imported("huggingface_hub", "text", "--tokenize")
    try:
        content = storage.read(hub.hf_hub_download(name, _JSON))
    except (
        Exception
    ) as error:  # The hub's client has errors of its own, and passes on those of its HTTP library.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise UsageError(
            f"{name} is no file, and the Hugging Face hub gives no {_JSON} for it: {cause}. "
            "Check the name and the network, or give the file."
        ) from None
    try:
        return content, storage.read(hub.hf_hub_download(name, _CONFIG))
    except hub.errors.EntryNotFoundError:
        return content, None


def _joined(lists: list[list[int]]) -> Ids:
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    return np.fromiter(itertools.chain.from_iterable(lists), np.int64, lengths.sum()), lengths


class _HuggingFace:
    def __init__(self, content: bytes) -> None:
        library = imported("tokenizers", "text", "--tokenize")
        if not hasattr(library, "CompiledTokenizer"):
            raise UsageError(
                f"--tokenize needs tokenizers 1.0 or later, and this is {library.__version__}. Upgrade it."
            )
        self._truncation, self._tokenizer = (
            library.Truncation,
            library.Tokenizer.from_str(content.decode("utf-8-sig")).compile(),
        )
        self.size = max(self._tokenizer.get_vocab().values(), default=0) + 1

    def ids(self, texts: list[str], special: bool, limit: int | None) -> tuple[Ids, int]:
        """Any padding and truncation that the file asks for are left out."""

        def encoded(texts: list[str], limit: int | None) -> list[Any]:
            truncation = limit and self._truncation(limit)
            return self._tokenizer.encode_batch(
                texts, add_special_tokens=special, padding=None, truncation=truncation
            )

        encodings = encoded(texts, limit and limit + 1)
        longer = [at for at, each in enumerate(encodings) if len(each) > limit] if limit else []
        for at, each in zip(longer, encoded([texts[at] for at in longer], limit), strict=True):
            encodings[at] = each
        lengths = np.fromiter(map(len, encodings), np.int64, len(encodings))
        if lengths.sum() <= _LONG_TEXT * len(lengths):
            return _joined([each.ids for each in encodings]), len(longer)
        return (
            np.concatenate([np.from_dlpack(each.ids_dlpack) for each in encodings if len(each)]),
            lengths,
        ), len(longer)

    def id_of(self, token: str) -> int | None:
        return self._tokenizer.token_to_id(token)

    def own_end(self) -> int | None:
        return next((each for each in map(self.id_of, _USUAL_ENDS) if each is not None), None)

    def special_count(self) -> int:
        return len(self._tokenizer.encode("", padding=None, truncation=None))


class _SentencePiece:
    def __init__(self, content: bytes) -> None:
        self._model = imported("sentencepiece", "text", "--tokenize").SentencePieceProcessor()
        self._model.LoadFromSerializedProto(content)
        self.size = self._model.get_piece_size()
        self._first, self._last = (
            [each] * (each >= 0) for each in (self._model.bos_id(), self._model.eos_id())
        )

    def ids(self, texts: list[str], special: bool, limit: int | None) -> tuple[Ids, int]:
        lists = self._model.encode(texts, num_threads=1)
        room = limit and limit - special * self.special_count()
        cut = sum(len(each) > room for each in lists) if room else 0
        first, last = (self._first, self._last) if special else ([], [])
        return _joined([first + each[:room] + last for each in lists] if cut or special else lists), cut

    def id_of(self, token: str) -> int | None:
        number = self._model.piece_to_id(token)
        return number if self._model.id_to_piece(number) == token else None

    def own_end(self) -> int | None:
        return next(iter(self._last), None)

    def special_count(self) -> int:
        return len(self._first + self._last)
