"""The record that every op gets when it is made, and drawings and dumps of such records."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import BytesLike, Path

_int32 = functools.partial(check.integer, bits=32)


class Location(NamedTuple):
    """A line of a program."""

    file: str
    line: int
    function: str


def _frames(frames: Mapping[str, Location] | None) -> dict[str, check.Location]:
    return check.by_name("frames", frames, lambda _, frame: Location(*frame))


@dataclasses.dataclass(frozen=True)
class CodeLocation:
    """Where an op was made. The frames are outermost first; unknown fields are in wire format."""

    host_name: str = ""
    stack_frame_ids: tuple[str, ...] = ()
    unknown_fields: bytes = b""

    def __post_init__(self) -> None:
        check.text("host_name", self.host_name)
        vars(self).update(
            stack_frame_ids=check.listed("stack_frame_ids", self.stack_frame_ids, check.text),
            unknown_fields=check.data("unknown_fields", self.unknown_fields),
        )


@dataclasses.dataclass(frozen=True)
class GraphOpCreation:
    """TensorFlow's debug message of this name. Immutable; `GraphOpCreation.Builder` edits one.

    Each input name is "name:slot". Unknown fields are kept in wire format, and written last.
    """

    op_type: str = ""
    op_name: str = ""
    graph_name: str = ""
    graph_id: str = ""
    device_name: str = ""
    input_names: tuple[str, ...] = ()
    num_outputs: int = 0
    code_location: CodeLocation | None = None
    output_tensor_ids: tuple[int, ...] = ()
    unknown_fields: bytes = b""

    def __post_init__(self) -> None:
        for name in "op_type", "op_name", "graph_name", "graph_id", "device_name":
            check.text(name, getattr(self, name))
        if not isinstance(self.code_location, CodeLocation | None):
            raise check.wrong_type("code_location", "a CodeLocation", self.code_location)
        vars(self).update(
            input_names=check.listed("input_names", self.input_names, check.text),
            num_outputs=_int32("num_outputs", self.num_outputs),
            output_tensor_ids=check.listed("output_tensor_ids", self.output_tensor_ids, _int32),
            unknown_fields=check.data("unknown_fields", self.unknown_fields),
        )

    @staticmethod
    def parse(serialized: BytesLike) -> "GraphOpCreation":
        """Reads the wire format. Other bytes are an InvalidArgument."""
        fields = list(_core.parse_op(check.data("serialized", serialized)))
        if fields[7] is not None:
            fields[7] = CodeLocation(*fields[7])
        return GraphOpCreation(*fields)

    def serialize(self) -> bytes:
        """The wire format."""
        return _core.serialize_op(dataclasses.astuple(self))

    def stack_trace(self, frames: Mapping[str, Location] | None = None) -> list[Location]:
        """The op's frames, outermost first. Only records from elsewhere need `frames`."""
        return [Location(*at) for at in _core.stack_trace(self.serialize(), _frames(frames))]

    def made_at(self, frames: Mapping[str, Location] | None = None) -> Location | None:
        """The innermost frame outside any installed package, or else the innermost, or None."""
        at = _core.made_at(self.serialize(), _frames(frames))
        return None if at is None else Location(*at)

    def to_builder(self) -> "GraphOpCreation.Builder":
        """A builder that starts from this record."""
        return GraphOpCreation.Builder().merge_from(self)

    class Builder:
        """Makes a GraphOpCreation step by step. All methods but `build` return the builder."""

        def __init__(self) -> None:
            self._op = GraphOpCreation()

        def set(self, **fields: Any) -> Self:
            """Replaces the fields given by name."""
            self._op = dataclasses.replace(self._op, **fields)
            return self

        def add_input_name(self, name: str) -> Self:
            """Appends to `input_names`."""
            return self.set(input_names=(*self._op.input_names, name))

        def add_output_tensor_id(self, tensor_id: int) -> Self:
            """Appends to `output_tensor_ids`."""
            return self.set(output_tensor_ids=(*self._op.output_tensor_ids, tensor_id))

        def clear(self, *names: str) -> Self:
            """Clears the named fields, or with no name all of them."""
            empty = vars(GraphOpCreation())
            return self.set(**{name: empty.get(name) for name in names or empty})

        def merge_from(self, other: "GraphOpCreation") -> Self:
            """As in protobuf: set values replace, lists are appended, and locations merge."""
            self._op = GraphOpCreation.parse(b"".join(_serialize([self._op, other])))
            return self

        def build(self) -> "GraphOpCreation":
            """The record so far."""
            return self._op


@dataclasses.dataclass(frozen=True)
class GraphDump:
    """A tfdbg2 dump's ops, its stack frames by id, and the lines of its source files by name."""

    ops: list[GraphOpCreation]
    frames: dict[str, Location]
    sources: dict[str, list[str]]


def _serialize(ops: Iterable[GraphOpCreation]) -> list[bytes]:
    return [check.instance("An op", op, GraphOpCreation).serialize() for op in ops]


def to_dot(ops: Iterable[GraphOpCreation], frames: Mapping[str, Location] | None = None) -> str:
    """Graphviz source with a box per op and an arrow per input."""
    return _core.to_dot(_serialize(ops), _frames(frames))


def dump_graph(
    ops: Iterable[GraphOpCreation], folder: Path, frames: Mapping[str, Location] | None = None
) -> None:
    """Writes a tfdbg2 dump that TensorFlow's DebugDataReader opens.

    It replaces an earlier dump of this library's in `folder`; any other is an AlreadyExists.
    """
    _core.dump_graph(_serialize(ops), check.path(folder), _frames(frames))


def read_graph_dump(folder: Path) -> GraphDump:
    """Reads the tfdbg2 dumps in `folder`, this library's or TensorFlow's."""
    ops, frames, sources = _core.read_graph_dump(check.path(folder))
    named = {frame_id: Location(*frame) for frame_id, frame in frames.items()}
    return GraphDump(list(map(GraphOpCreation.parse, ops)), named, sources)
