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

    Numbers, strings and lists of them become tensors, and other nested values json. A null float
    inside a list is NaN only if pandas wrote the file. A whole decimal too large for int64 is an
    error. A `fixed_shape_tensor` has its permutation applied. Page checksums are verified if the
    file has them. From a URL, only the footers and the wanted columns are downloaded.

    A file with no rows has no say in the columns. An unnamed pandas index is a field only if
    `columns` asks for "__index_level_0__"; a named one is, also, if any file stores it.

    Files named in full are read as they are. A folder or a glob finds Parquet under any name, and
    skips `_SUCCESS`, `_temporary/` and small documents. A folder also skips subfolders that begin
    with `_`, and refuses `_x.parquet`. Both refuse `x.parquet.bak`. Iceberg and Hudi tables are
    recognised by their layout, which is tested only on imitations of it.

    A `column=value` folder gives int64 if all its values are integers, as `month=01` is and
    `zip=01067` is not, and otherwise str. Such folders count below the folder that is given, or
    from a glob's first wildcard on. For a list, they count from where its names differ, along
    with any directly above that.

    Beyond the Loader's budget, pyarrow holds two or three copies of a page while it decodes.

    Args:
        files: As in `expand_files`, or folders. Every file's footer is read now.
        columns: Those to read, in this order, or all. "a.b" is a member of a struct, or of each
            struct in a list.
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
