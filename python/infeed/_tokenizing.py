"""The stage that turns text into ids."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from infeed import _arguments as check
from infeed._stages import Stages

if TYPE_CHECKING:
    from infeed._tokenizer import Tokenizer


class TokenizingStages(Stages):
    """A method of `Dataset`."""

    __slots__ = ()

    def tokenize(
        self,
        field: str,
        tokenizer: "Tokenizer",
        to: str | None = None,
        add_special_tokens: bool = True,
        prepend: Iterable[int] = (),
        append: Iterable[int] = (),
        max_length: int | None = None,
        *,
        split_special_tokens: bool | None = None,
    ) -> Self:
        """Makes a text, of str or of bytes in UTF-8, into its ids: int64 [None].

        Args:
            field: The text's name.
            tokenizer: A saved state knows it by its `fingerprint`.
            to: A new field for the ids. Without it they replace the text.
            add_special_tokens: Add those that the tokenizer puts around each text, such as [CLS].
            prepend: Ids to put before all others.
            append: Ids to put after all others, such as the end of a document.
            max_length: Leave out the text's last ids, so that there are at most this many in all.
                The added ones are kept.
            split_special_tokens: Encode a special token that stands in the text as any other
                characters. By default, only if the Hugging Face object was set to.
        """
        from infeed._tokenizer import Tokenizer  # Here, to keep `import infeed` quick.

        check.instance("tokenizer", tokenizer, Tokenizer, "an infeed.Tokenizer(...)")
        return self._then(
            "tokenize",
            field=check.text("field", field),
            tokenizer=tokenizer,
            to=check.optional("to", to, check.text),
            add_special_tokens=bool(add_special_tokens),
            prepend=check.listed("prepend", prepend, check.integer),
            append=check.listed("append", append, check.integer),
            max_length=check.optional("max_length", max_length, check.integer),
            split_special_tokens=tokenizer._splits(split_special_tokens),
        )
