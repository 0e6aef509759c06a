"""Arrow IPC files and streams, and the folders that the `datasets` library saves."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from infeed import _arguments as check
from infeed._arguments import Files, Held, Scalar, ShapeLike
from infeed._arrow_files import list_arrow_files
from infeed._arrow_media import IMAGE_MODES, decode_media
from infeed._dataset import Dataset, make
from infeed._error import Error

if TYPE_CHECKING:
    from infeed._arrow_export import ExportedTable
    from infeed._arrow_mapping import MappedTable


class _ArrowFiles(Held):
    """Opens the files when the Dataset is built, and again when it is unpickled."""

    def __init__(
        self, specs: list[bytes], max_shards: int, columns: list[str], decode: bool
    ) -> None:
        self._specs, self._max_shards = specs, max_shards
        self._columns, self._decode = columns, decode
        try:
            from infeed._arrow_mapping import map_table
        except ImportError as error:
            message = f"read_arrow needs pyarrow: pip install 'infeed[parquet]'. ({error})"
            raise Error("FailedPrecondition", message) from error
        self.table: MappedTable = map_table(list_arrow_files(specs, max_shards), columns, decode)

    def export(self) -> "ExportedTable":
        return self.table.exported

    def __reduce__(self) -> tuple[Any, ...]:
        return _ArrowFiles, (self._specs, self._max_shards, self._columns, self._decode)


def read_arrow(
    files: Files,
    columns: str | Iterable[str] | None = None,
    *,
    decode: bool = True,
    image_mode: Literal["RGB", "L", "RGBA"] | None = None,
    defaults: Mapping[str, Scalar] | None = None,
    shapes: Mapping[str, ShapeLike] | None = None,
    max_shards: int = 10_000_000,
) -> Dataset:
    """A record per row of Arrow IPC files or streams, with a field per column. It needs pyarrow.

    The fields are those that `read_parquet` gives. Any row can be read at once, so it shuffles,
    shards and resumes as `from_arrays` does. A compressed file or a URL is first copied to a
    temporary file, which is freed with the Dataset.

    Of a `save_to_disk` folder it reads the files that state.json lists, without the results that
    `map` cached there, and does not apply the saved format. Several splits are an error, and so is
    a column that only some files have. `column=value` folders give no columns. It never opens a
    path that a file names, and leaves images inside lists and structs encoded.

    Without a `sampling_rate`, an Audio column's clips must all have one rate. With
    `num_channels=2` they are frames by channels. Audio is tested against known signals, and not
    against torchcodec.

    A stream without its end marker, or with bytes after it, is a DataLoss. A row whose offsets
    point outside its batch is an error that `skip_errors` can drop. A file that changes is a
    FailedPrecondition, but deleting it or renaming another over it does no harm. A state knows
    the data by its number of rows, its fields and 16 of its rows, so the files may move.

    Args:
        files: As in `expand_files`, or folders, such as one that `save_to_disk` wrote.
        columns: Those to read, in this order, or all. "a.b" is a member of a struct.
        decode: Whether the Image and Audio columns of the `datasets` library become pixels and
            samples. Otherwise they give the fields `NAME.bytes` and `NAME.path`.
        image_mode: Converts every image, as in `Dataset.decode_image`. By default it is the
            column's own mode, if it has one. Otherwise images stay as stored, and must be alike.
        defaults: By field, what stands in for a null, as in `read_parquet`.
        shapes: By field, a size or -1 for each level of lists. It makes lists of lists a tensor.
        max_shards: The names that one `name@N` or `{a..b}` may stand for.
    """
    names = check.some_names("columns", columns)
    if image_mode is not None:
        check.choice("image_mode", image_mode, *IMAGE_MODES)
    options = {
        "columns": names,
        "defaults": check.by_name("defaults", defaults, check.scalar),
        "shapes": check.by_name("shapes", shapes, check.shape),
    }
    limit = check.integer("max_shards", max_shards)
    opened = _ArrowFiles(check.paths(files), limit, names, bool(decode))
    rows = make("read_arrow", table=opened, **options)
    return decode_media(rows, opened.table.media, image_mode)
