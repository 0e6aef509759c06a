"""Turns text into the ids that Hugging Face's `tokenizers` library gives."""

import functools
import os
from typing import Any

import numpy as np
import numpy.typing as npt

from infeed import _arguments as check
from infeed import _chat_settings, _core
from infeed._arguments import Held
from infeed._error import Error, printable
from infeed._tokenizers_package import PackageTokenizer


def _utf8(text: str) -> bytes:
    """A lone surrogate is left for the library to refuse, with its place."""
    return check.text("text", text).encode("utf-8", "surrogatepass")


class Tokenizer(Held):
    """A tokenizer for `Dataset.tokenize` and `chat`. It is immutable, and threads may share it.

    Byte-level BPE is built in, and runs without the GIL. Any other kind, such as WordPiece or
    Unigram, needs the `tokenizers` package. The tokenizer's own padding and truncation are not
    applied. A pickle holds the whole tokenizer.

    Whatever in the file bears on the ids is followed or refused. BPE dropout is refused, since it
    gives other ids in every run. As in `tokenizers`, a byte that the vocabulary lacks is left out.
    For the kinds that are not built in, version 1 of `tokenizers` is much faster than earlier ones.

    Unicode's tables are built in, so the ids are the same on every system. The exception is a
    custom split pattern with `\\w`, `\\d` or a script's name. That goes by Oniguruma's version of
    Unicode, which is 14 in Debian 12, where `tokenizers` has 16.

    Args:
        source: The path of a tokenizer.json or of its folder, a `tokenizers.Tokenizer`, or a
            tokenizer of `transformers`. Later changes to it have no effect.
    """

    def __init__(self, source: check.Path | Any) -> None:
        self._splits_special = False
        if isinstance(source, str | bytes | os.PathLike):
            self._name, self._json = _core.read_tokenizer_file(check.path(source))
        else:
            backend = getattr(source, "backend_tokenizer", source)
            if not hasattr(backend, "to_str"):
                wanted = "a path, a tokenizers.Tokenizer, or a transformers tokenizer that has one"
                raise check.wrong_type("source", wanted, source)
            self._name, self._json = getattr(source, "name_or_path", ""), backend.to_str().encode()
            self._splits_special = bool(
                getattr(source, "split_special_tokens", False)
                or getattr(source, "encode_special_tokens", False)
            )
        self._chat_settings = _chat_settings.locate(source)
        self._load()

    def _load(self) -> None:
        self._backend: _core.Tokenizer | PackageTokenizer
        try:
            self._backend = self._native = _core.native_tokenizer(self._json, self._name)
            return
        except Error as error:
            if error.code != "Unimplemented":
                raise
            refusal = error
        self._calls_python = True
        self._backend = package = PackageTokenizer(self._json, self._name, refusal)
        self._native = _core.external_tokenizer(
            self._json, self._name, package.vocab_size, package.encode
        )

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in self.__dict__.items() if k not in ("_backend", "_native")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._load()

    def encode(
        self, text: str, add_special_tokens: bool = True, split_special_tokens: bool | None = None
    ) -> npt.NDArray[np.int64]:
        """One text's ids. The options are those of `Dataset.tokenize`."""
        splits = self._splits(split_special_tokens)
        return self._native.encode(_utf8(text), bool(add_special_tokens), splits)

    def token_to_id(self, token: str) -> int | None:
        """The id of a token, spelled as in the tokenizer's file, or None if there is none."""
        return self._backend.token_to_id(check.text("token", token))

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return self._native.vocab_size()

    @property
    def is_native(self) -> bool:
        """Whether it is built in, and so does not go through the `tokenizers` package."""
        return self._backend is self._native

    @property
    def fingerprint(self) -> str:
        """A hash of all that decides the ids, by which a saved state knows it.

        If the tokenizer is built in, this is the same whichever file or object it came from.
        Otherwise, resume from the same kind of source.
        """
        return self._native.fingerprint()

    def _splits(self, split_special_tokens: bool | None) -> bool:
        return self._splits_special if split_special_tokens is None else bool(split_special_tokens)

    def _encode_with_offsets(self, text: str) -> tuple[npt.NDArray[np.int64], ...]:
        """The ids, with no special tokens added, and each one's range of characters."""
        rows = self._backend.locate(_utf8(text)).reshape(-1, 3)
        return rows[:, 0].copy(), rows[:, 1:]

    @functools.cached_property
    def _added_tokens(self) -> dict[str, int]:
        return {content: i for content, i, _ in self._backend.added_tokens()}

    @functools.cached_property
    def _special_ids(self) -> frozenset[int]:
        return frozenset(i for _, i, special in self._backend.added_tokens() if special)

    def __repr__(self) -> str:
        name = f" {self._name!r}" if self._name else ""
        return printable(f"<Tokenizer{name} of {self.vocab_size} ids>")
