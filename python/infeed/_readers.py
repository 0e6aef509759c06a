"""TensorFlow's readers, which take file names from a queue and give records."""

from typing import Any, TypeVar

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import BytesLike
from infeed._error import Error
from infeed._graph import GraphOpCreation
from infeed._queue import Queue
from infeed._wait import StopToken, limits

T = TypeVar("T")


def _make(kind: str, container: str, shared_name: str, name: str, **more: Any) -> _core.Reader:
    attrs = {
        "container": check.text("container", container),
        "shared_name": check.text("shared_name", shared_name),
        "name": check.text("name", name),
    }
    return _core.make_reader(kind, attrs | more, check.caller())


def _native(queue: Queue) -> _core.Queue:
    return check.instance("queue", queue, Queue, "a queue of file names")._native


def _unless_drained(read: T | None, queue: Queue) -> T:
    if read is None:
        problem = "The queue is closed, and its files are all read."
        raise queue._annotate(Error("OutOfRange", problem))
    return read


class Reader:
    """The base of the five readers. Threads may share one, and then take turns.

    Each takes `container` and `shared_name` as a `FIFOQueue` does. A reader without a shared
    name goes by its op's name, which is `name` if that is given.
    """

    _native: _core.Reader

    def __init__(self) -> None:
        raise TypeError("Make one of the kinds of reader, such as infeed.TFRecordReader.")

    @property
    def name(self) -> str:
        """The op's name, such as "TFRecordReader_1"."""
        return self._native.name()

    @property
    def creation(self) -> GraphOpCreation:
        """The record of the op's creation."""
        return GraphOpCreation.parse(self._native.creation())

    def read(
        self, queue: Queue, *, timeout: float | None = None, stop: StopToken | None = None
    ) -> tuple[bytes, bytes]:
        """The next key and value; OutOfRange once `queue` is closed and its files are read.

        A missing or damaged file raises once, after its good records, and the next call goes on
        with the next file. `timeout` and `stop` limit the wait for a name, as in `Queue`.
        """
        return _unless_drained(self._native.read(_native(queue), limits(timeout, stop)), queue)

    def read_up_to(
        self, queue: Queue, n: int, *, timeout: float | None = None, stop: StopToken | None = None
    ) -> tuple[list[bytes], list[bytes]]:
        """Like `read`, but the keys and values of up to `n` records of one file."""
        read = self._native.read_up_to(_native(queue), check.integer("n", n), limits(timeout, stop))
        return _unless_drained(read, queue)

    def num_records_produced(self) -> int:
        """Records given so far."""
        return self._native.num_records_produced()

    def num_work_units_completed(self) -> int:
        """Files read to their end."""
        return self._native.num_work_units_completed()

    def reset(self) -> None:
        """Leaves the current file, and sets the counts to zero."""
        self._native.reset()

    def serialize_state(self) -> bytes:
        """The counts and the position in the current file, but not the names still queued."""
        return self._native.serialize_state()

    def restore_state(self, state: BytesLike) -> None:
        """Goes back to a serialised state. One that is refused leaves the reader reset."""
        self._native.restore_state(check.data("state", state))

    def __repr__(self) -> str:
        return f"<{self.name}>"


class IdentityReader(Reader):
    """Key and value are the queue's string itself; no file is opened."""

    def __init__(self, *, container: str = "", shared_name: str = "", name: str = "") -> None:
        self._native = _make("IdentityReader", container, shared_name, name)


class WholeFileReader(Reader):
    """The key is the file's name, and the value its contents."""

    def __init__(self, *, container: str = "", shared_name: str = "", name: str = "") -> None:
        self._native = _make("WholeFileReader", container, shared_name, name)


class TextLineReader(Reader):
    """The key is "file:line", from 1, and the value the line without its LF or CRLF.

    `skip_header_lines` lines of every file are left out.
    """

    def __init__(
        self,
        skip_header_lines: int = 0,
        *,
        container: str = "",
        shared_name: str = "",
        name: str = "",
    ) -> None:
        more = check.integers(skip_header_lines=skip_header_lines)
        self._native = _make("TextLineReader", container, shared_name, name, **more)


class FixedLengthRecordReader(Reader):
    """The key is "file:record", from 0. A last, partial record is left out.

    Args:
        record_bytes: The size of a record.
        header_bytes: To leave out at each file's start.
        footer_bytes: To leave out at each file's end.
        hop_bytes: From one record's start to the next one's; 0 stands for `record_bytes`.
        encoding: "none", "auto", or a codec as for `read_tfrecord`.
    """

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int = 0,
        footer_bytes: int = 0,
        hop_bytes: int = 0,
        *,
        encoding: str = "none",
        container: str = "",
        shared_name: str = "",
        name: str = "",
    ) -> None:
        sizes = check.integers(
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
            hop_bytes=hop_bytes,
        )
        more = {**sizes, "encoding": check.text("encoding", encoding)}
        self._native = _make("FixedLengthRecordReader", container, shared_name, name, **more)


class TFRecordReader(Reader):
    """The key is "file:offset". Checksums are always verified.

    `compression_type` is as `compression` is for `read_tfrecord`.
    """

    def __init__(
        self,
        compression_type: str = "auto",
        *,
        container: str = "",
        shared_name: str = "",
        name: str = "",
    ) -> None:
        more = {"compression_type": check.text("compression_type", compression_type)}
        self._native = _make("TFRecordReader", container, shared_name, name, **more)
