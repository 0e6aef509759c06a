"""Datasets that read CSV, JSON Lines and JSON."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from infeed import _arguments as check
from infeed._arguments import Files
from infeed._dataset import Dataset
from infeed._error import invalid
from infeed._fields import Feature, plain_feature
from infeed._file_source import SourceOptions, encoding_name, file_source


def _common(
    features: Mapping[str, Feature] | None,
    columns: str | Iterable[str] | None,
    encoding: str | None,
    max_json_depth: int,
) -> dict[str, Any]:
    return {
        "features": check.by_name("features", features, plain_feature),
        "columns": check.some_names("columns", columns),
        "encoding": encoding_name(encoding),
        "max_json_depth": check.integer("max_json_depth", max_json_depth),
    }


def _mark(name: str, value: object) -> str:
    mark = check.text(name, value)
    if len(mark) != 1 or not mark.isascii():
        raise invalid(f"{name} is {mark!r}, but must be one ASCII character.")
    return mark


def read_csv(
    files: Files,
    features: Mapping[str, Feature] | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    separator: str | None = None,
    header: bool | None = None,
    names: Iterable[str] | None = None,
    skip_lines: int | None = None,
    skip_empty_rows: bool | None = None,
    quoting: bool | None = None,
    trim: bool | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: str | Iterable[str] | None = None,
    encoding: str | None = None,
    max_json_depth: int = 512,
    compression: str = "auto",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """A record per row of CSV files, which may differ in dialect and in the order of columns.

    What is left at None is worked out from each file's first rows. A value that does not fit its
    type is an error with its line and column, which `skip_errors` can drop.

    Blank lines, and spaces around names and numbers, are dropped. A column without a name is
    "column_0" and so on, and is left out if it is empty too. A row of totals is an ordinary row.
    Numbers may have U+2212 as a minus sign, and full-width digits. "1.0" is no integer, and "$12"
    and "5 kg" are text.

    In a column that is inferred to hold numbers, these are errors and do not make it text: a
    spreadsheet's error such as #DIV/0!, a dash, (12) or 12-; one word beside three or more
    numbers, or words in up to 5% of the cells; a whole number beyond 2^53 among floats; and one
    with a leading zero after the sample.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        features: Types, and defaults for empty cells. One that has a shape, or is "json", is read
            from a cell that holds JSON. Other types are inferred from the first 10,000 rows.
        columns: The fields to give. By default the features, or else every column, as with "*".
        separator: One character. Commas, semicolons, tabs and bars are detected, and so is Excel's
            `sep=` line.
        header: By default there is one unless other `names` are given, and one that looks like a
            row of data is refused: in its numbers, a file name, an id or a label that recurs, or
            in having only sentences.
        names: Of all columns, in order. Without them or a header, the features name the columns,
            or else they are "column_0" and so on.
        skip_lines: How many lie above the table, as a title does. By default they are skipped if
            the wanted names, a gap or the numbers below show where the header is.
        skip_empty_rows: Whether to leave out rows that have only separators, as blank lines are.
            By default they are kept only if every field is a feature that takes an empty cell.
        quoting: If False, a quotation mark is a character like any other. By default quotes count,
            unless the file suggests that they are text, which is an error that cannot be skipped.
            One sign is a quoted cell whose lines could each be a row; with separators other than
            tabs and bars, that takes eight lines or a column of numbers. Unless commas separate,
            others are a cell that goes on after its closing quote, and needless quotes beside
            bare ones. A file is trusted if its first 256 rows have a quoted name, a doubled quote
            or a quoted separator. With tabs and no quoted name, eight joined lines still count.
        trim: Whether to drop the spaces around unquoted text.
        decimal: The mark before a fraction.
        thousands: The mark between groups of three digits. A comma or a no-break space is
            detected if some number also has a fraction, or a group such as ",050".
        missing: Cells that count as empty. By default NA, N/A, n/a, na, #N/A, <NA>, NULL, null,
            None, \\N and ? do, but only among numbers. A list given here applies to all columns.
        encoding: Such as "cp1252" or "utf-16-le". UTF-8 needs none, and a byte-order mark
            overrides it.
        max_json_depth: How deep lists and objects may nest.
        compression: As in `read_tfrecord`.
    """
    return file_source(
        "read_csv",
        files,
        compression,
        options,
        **_common(features, columns, encoding, max_json_depth),
        names=check.some_names("names", names),
        separator=check.optional("separator", separator, _mark),
        decimal=check.optional("decimal", decimal, _mark),
        thousands=check.optional("thousands", thousands, _mark),
        header=check.optional("header", header, check.flag),
        quoting=check.optional("quoting", quoting, check.flag),
        trim=check.optional("trim", trim, check.flag),
        skip_empty_rows=check.optional("skip_empty_rows", skip_empty_rows, check.flag),
        skip_lines=check.optional("skip_lines", skip_lines, check.integer),
        missing=check.optional("missing", missing, check.names),
    )


def read_jsonl(
    files: Files,
    features: Mapping[str, Feature] | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    encoding: str | None = None,
    max_json_depth: int = 512,
    compression: str = "auto",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """A record per line of JSON Lines files. Each line that is not blank holds one object.

    Whole numbers are inferred as int64, others as float64, and flat lists of them with the shape
    [-1]. After the sample, null or nothing in place of an inferred list is an error. An unpaired
    surrogate becomes U+FFFD. An error's column counts characters, from 1.

    A feature that no line of the sample has is refused at once, unless it has a default, or is
    "json" in data larger than the sample. Lists within a list must have one length. A dot in a
    name may also be part of a key. With `columns="*"`, features cannot be paths.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        features: By key, or by a path such as "answers.0.text". A list needs a shape, any of
            whose sizes may be -1. A default also stands in for null. Other types are inferred
            from the first 10,000 lines: what is nested, mixed or sometimes absent is "json".
        columns: The fields to give. By default the features, or else every key, as with "*".
        encoding: As in `read_csv`.
        max_json_depth: How deep lists and objects may nest, up to 4,096. To get so deep a "json"
            field as a Python object, raise Python's recursion limit too.
        compression: As in `read_tfrecord`.
    """
    given = _common(features, columns, encoding, max_json_depth)
    return file_source("read_jsonl", files, compression, options, **given)


def read_json(
    files: Files,
    features: Mapping[str, Feature] | None = None,
    key: str | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    encoding: str | None = None,
    max_json_depth: int = 512,
    compression: str = "auto",
    **options: Unpack[SourceOptions],
) -> Dataset:
    """A record per object of JSON files that each hold one list of objects. They are streamed.

    The values around the list may have any size, and only their strings and brackets are checked.
    An error gives a line, but no column.

    Args:
        files: As in `expand_files`. They are listed now, and read in that order.
        features: As in `read_jsonl`.
        key: Where the list is, if the file holds an object. It may be a path through objects,
            such as "data.train".
        columns: As in `read_jsonl`.
        encoding: As in `read_csv`.
        max_json_depth: How deep lists and objects may nest within a record.
        compression: As in `read_tfrecord`.
    """
    given = _common(features, columns, encoding, max_json_depth)
    key = check.optional("key", key, check.text) or ""
    return file_source("read_json", files, compression, options, **given, key=key)
