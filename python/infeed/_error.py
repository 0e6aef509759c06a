"""The library's exception."""

import re

# Control codes, line separators, the marks that change text's direction, and lone surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# What option() and the C++ library put around a part of a message.
_TAG = "\x01infeed-mark:"
_MARK = re.compile(_TAG + "[^\x01-\x03]*\x02([^\x01-\x03]*)\x03")


def option(name: str) -> str:
    """For an Error's message: an option in backticks, which the command words as its flag."""
    return f"{_TAG}{name}\x02`{name}`\x03"


def _escape(match: re.Match[str]) -> str:
    # Python keeps a file name's bytes that are not UTF-8 as these surrogates.
    errors = "surrogateescape" if "\udc80" <= match[0] <= "\udcff" else "surrogatepass"
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode("utf-8", errors))


def printable(message: str) -> str:
    """Escapes what cannot be encoded or could steer a terminal, as the C++ library does."""
    return _UNPRINTABLE.sub(_escape, message)


class Error(Exception):
    """Any failure, except that an argument of the wrong Python type is a TypeError.

    Attributes:
        code: TensorFlow's name for the status, such as "DataLoss" or "InvalidArgument".
        message: What went wrong, with control characters and bytes that are not UTF-8 escaped.
        file: The file of the record at fault, or None if the error is not about a record.
        record: Its number within the file, from 0, or None if that is not known.
        offset: The place of its first byte, after decompression, or None, as for Parquet.
    """

    __module__ = "infeed"

    def __init__(
        self,
        code: str,
        message: str,
        file: str | None = None,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        self._marked_message = message
        message = printable(_MARK.sub(r"\1", message))
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.file = file
        self.record = record
        self.offset = offset

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def invalid(message: str) -> Error:
    """An InvalidArgument."""
    return Error("InvalidArgument", message)
