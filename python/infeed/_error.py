"""The library's exception."""


class Error(Exception):
    """Any failure, except that an argument of the wrong Python type is a TypeError.

    Attributes:
        code: TensorFlow's name for the status, such as "DataLoss" or "InvalidArgument".
        message: What went wrong.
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
