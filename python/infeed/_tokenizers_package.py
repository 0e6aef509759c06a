"""The tokenizers that are not built in, which the `tokenizers` package runs."""

import functools
from typing import Any

import numpy as np
import numpy.typing as npt

from infeed._error import Error, invalid


class PackageTokenizer:
    """One from either version of the package, without padding or truncation. Thread-safe."""

    def __init__(self, text: bytes, name: str, refusal: Error) -> None:
        """`refusal` says why the tokenizer is not built in."""
        try:
            import tokenizers
        except ImportError:
            advice = f"{refusal.message} Run: pip install tokenizers"
            raise Error("FailedPrecondition", advice) from None
        self._text = text.decode("utf-8-sig")
        self._load = tokenizers.Tokenizer.from_str
        self._compiles = hasattr(tokenizers.Tokenizer, "compile")  # From version 1 on.
        try:
            self._tokenizer = self._make()
        except Exception as error:  # The package raises nothing more specific.
            subject = f"The tokenizer {name!r}" if name else "The tokenizer"
            raise invalid(
                f"{subject} cannot be read by tokenizers {tokenizers.__version__}: {error}"
            ) from None
        self.vocab_size: int = max(self._tokenizer.get_vocab().values(), default=-1) + 1

    def _make(self) -> Any:
        tokenizer = self._load(self._text)
        if self._compiles:
            tokenizer.padding = tokenizer.truncation = None
            return tokenizer.compile()
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @functools.cached_property
    def _splitting(self) -> Any:
        """Before version 1, `encode_special_tokens` is a setting and not an argument."""
        tokenizer = self._make()
        tokenizer.encode_special_tokens = True
        return tokenizer

    def encode(self, texts: list[str], split_special_tokens: bool) -> list[list[int]]:
        """Each text's ids, with no special tokens added."""
        try:
            if self._compiles:
                encodings = self._tokenizer.encode_batch(
                    texts, add_special_tokens=False, encode_special_tokens=split_special_tokens
                )
            else:
                tokenizer = self._splitting if split_special_tokens else self._tokenizer
                encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        except Exception as error:
            raise Error("FailedPrecondition", f"The tokenizer fails: {error}") from None
        return [encoding.ids for encoding in encodings]

    def locate(self, text: bytes) -> npt.NDArray[np.int64]:
        """A row for each token: its id, and the range of its characters."""
        if self._compiles:
            raise Error(
                "FailedPrecondition",
                "This needs the place of each token in the text, which tokenizers 1 does not give. "
                "Run: pip install 'tokenizers<1'",
            )
        encoding = self._tokenizer.encode(text.decode(), add_special_tokens=False)
        rows = [(i, *span) for i, span in zip(encoding.ids, encoding.offsets, strict=True)]
        return np.array(rows, np.int64)

    def token_to_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def added_tokens(self) -> list[tuple[str, int, bool]]:
        """Each one's content and id, and whether it is special."""
        added = self._tokenizer.get_added_tokens_decoder()
        return [(token.content, i, token.special) for i, token in added.items()]
