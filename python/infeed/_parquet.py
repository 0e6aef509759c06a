"""Parquet files, which pyarrow decodes and hands over without a copy."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from infeed import _arguments as check
from infeed._arguments import Files, Location, Scalar, ShapeLike
from infeed._callbacks import Callback
from infeed._dataset import Dataset
from infeed._error import Error
from infeed._parquet_files import TableFile, list_table

if TYPE_CHECKING:
    from infeed._parquet_table import ParquetTable

# Opens a table, given the columns to read and the names that have a default.
OpenTable = Callable[[list[str], list[str]], "ParquetTable"]


def table_of(files: list[TableFile], columns: list[str], defaults: list[str]) -> "ParquetTable":
    """Reads the files' footers."""
    try:
        from infeed._parquet_table import ParquetTable
    except ImportError as error:
        message = f"read_parquet needs pyarrow: pip install 'infeed[parquet]'. ({error})"
        raise Error("FailedPrecondition", message) from error
    return ParquetTable(files, columns, defaults)


def _open_specs(
    specs: list[bytes], max_shards: int, columns: list[str], defaults: list[str]
) -> "ParquetTable":
    return table_of(list_table(specs, max_shards), columns, defaults)


def _describe(open_table: OpenTable, columns: list[str], defaults: list[str]) -> tuple[Any, ...]:
    table = open_table(columns, defaults)
    return table.listing(), table.schema.__arrow_c_schema__(), table.open


def read_parquet(
    files: Files,
    columns: str | Iterable[str] | None = None,
    *,
    defaults: Mapping[str, Scalar] | None = None,
    shapes: Mapping[str, ShapeLike] | None = None,
    max_shards: int = 10_000_000,
) -> Dataset:
    """A record per row of Parquet files, with a field per column. It needs pyarrow.

    Numbers, strings and lists of them become tensors, and other nested values json.

    Args:
        files: As in `expand_files`, or folders. Every file's footer is read now.
        columns: Those to read, in this order, or all. "a.b" is a member of a struct.
        defaults: By field, what stands in for a null, or for a column that a file lacks. Without
            it a null float is NaN, and any other an error. It also makes a null list an empty one.
        shapes: By field, a size or -1 for each level of lists. It makes lists of lists a tensor.
        max_shards: The names that one `name@N` or `{a..b}` may stand for.
    """
    limit = check.integer("max_shards", max_shards)
    open_table = functools.partial(_open_specs, check.paths(files), limit)
    return read_table(check.caller(), open_table, columns, defaults, shapes)


def read_table(
    at: Location,
    open_table: OpenTable,
    columns: str | Iterable[str] | None,
    defaults: Mapping[str, Scalar] | None = None,
    shapes: Mapping[str, ShapeLike] | None = None,
) -> Dataset:
    """`read_parquet`, for the table that a function opens."""
    names = check.some_names("columns", columns)
    values = check.by_name("defaults", defaults, check.scalar)
    options = {
        "columns": names,
        "defaults": values,
        "shapes": check.by_name("shapes", shapes, check.shape),
    }
    # As a Callback, it tells the Loader that its threads run Python.
    describe = Callback(functools.partial(_describe, open_table, names, list(values)))
    return Dataset._build("read_parquet", [], {"describe": describe, **options}, at)
