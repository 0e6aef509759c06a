"""Descriptions of streams of records or batches."""

import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from infeed import _arguments as check
from infeed import _core
from infeed._arguments import DTypeLike, Location, Path, Scalar, ShapeLike
from infeed._error import invalid
from infeed._graph import GraphOpCreation, dump_graph, to_dot
from infeed._tensors import Packed, pack


class Field(NamedTuple):
    """The type of one of the named tensors in a record or batch; -1 where a size varies."""

    dtype: str
    shape: tuple[int, ...]


@dataclasses.dataclass(frozen=True, init=False)
class Feature:
    """How to read one feature of an Example.

    Args:
        dtype: "int64", "float32", "bytes" or "str".
        shape: The sizes. One may be -1 or None, and then varies.
        default: Stands in for a missing feature; a scalar fills a fixed shape. Without it, a
            missing feature is an error, or empty if its size varies.
    """

    dtype: str
    shape: tuple[int, ...]
    default: Any

    def __init__(self, dtype: DTypeLike, shape: ShapeLike = (), default: Any = None) -> None:
        object.__setattr__(self, "dtype", check.dtype(dtype))
        object.__setattr__(self, "shape", check.shape("shape", shape))
        object.__setattr__(self, "default", copy.deepcopy(default))


def _feature(name: str, feature: Feature) -> tuple[str, tuple[int, ...], Packed | None]:
    if not isinstance(feature, Feature):
        raise check.wrong_type(name, "a Feature", feature)
    if feature.default is None:
        return feature.dtype, feature.shape, None
    default = pack(f"The default of {name}", feature.default, feature.dtype)
    return feature.dtype, feature.shape, default


def _one_or_by_field(name: str, value: Any, convert: Callable[[str, Any], Any]) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {f"{name}_by_field": check.by_name(name, value, convert)}
    return {} if value is None else {name: convert(name, value)}


class Step(NamedTuple):
    """A call of the extension, kept so that unpickling can make it again."""

    name: str
    arguments: tuple[Any, ...]
    at: Location


def build(steps: tuple[Step, ...], start: "Dataset | None" = None) -> "Dataset":
    """Applies `steps` to `start`. Without one, the first step is a source."""
    target: Any = _core if start is None else start._native
    for step in steps:
        target = getattr(target, step.name)(*step.arguments, step.at)
    dataset = object.__new__(Dataset)
    dataset._native = target
    dataset._steps = steps if start is None else start._steps + steps
    dataset._iterated = False
    return dataset


class Dataset:
    """An immutable description of a stream of records or batches, which a `Loader` runs.

    A source such as `read_tfrecord` makes one, and each stage returns a new one, after checking
    its arguments against the fields. An element is a dict of fields. Numbers are NumPy arrays,
    which are yours to keep and to write to. Strings are bytes or str, in a list per axis.

    A pickle holds the description and no data: unpickling lists the files again.
    """

    __slots__ = ("_iterated", "_native", "_steps")

    _native: _core.Dataset
    _steps: tuple[Step, ...]
    _iterated: bool

    def __init__(self) -> None:
        raise TypeError("Start a Dataset from a source, such as infeed.read_tfrecord().")

    @property
    def fields(self) -> dict[str, Field]:
        """What each element holds, in order."""
        return {name: Field(dtype, tuple(shape)) for name, dtype, shape in self._native.fields()}

    def shuffle(self, window: int, seed: int = 0) -> "Dataset":
        """Permutes each run of `window` records, differently in every epoch.

        It also has the source permute its files and read several in turn.
        """
        return self._then(
            "shuffle", check.integer("window", window), check.integer("seed", seed, signed=False)
        )

    def parse_example(self, features: Mapping[str, Feature]) -> "Dataset":
        """Replaces the field `value`, a serialised Example, with the features."""
        return self._then("parse_example", check.by_name("features", features, _feature))

    def parse_sequence_example(
        self,
        context: Mapping[str, Feature],
        sequences: Mapping[str, Feature],
        *,
        allow_missing: bool = False,
        step_lengths: Mapping[str, str] | None = None,
    ) -> "Dataset":
        """Replaces the field `value`, a serialised SequenceExample, with the features.

        Args:
            context: Features of the whole record.
            sequences: Each describes one step; its field has an axis of steps in front.
            allow_missing: Take a missing sequence for one with no steps, instead of an error.
            step_lengths: Sequence name to the name of a new int64 field of its steps' sizes.
                Required where steps vary in size, since they are padded to the largest.
        """
        return self._then(
            "parse_sequence_example",
            check.by_name("context", context, _feature),
            check.by_name("sequences", sequences, _feature),
            bool(allow_missing),
            check.by_name("step_lengths", step_lengths, check.text),
        )

    def decode_raw(self, field: str, dtype: DTypeLike, shape: ShapeLike = (-1,)) -> "Dataset":
        """Reads a bytes field as little-endian numbers. One size may be -1."""
        return self._then(
            "decode_raw",
            check.text("field", field),
            check.dtype(dtype),
            check.shape("shape", shape),
        )

    def batch(
        self,
        size: int,
        *,
        pad: Scalar | Mapping[str, Scalar] | None = None,
        shapes: Mapping[str, ShapeLike] | None = None,
        multiple_of: int | Mapping[str, int] = 1,
        side: Literal["right", "left"] = "right",
        lengths: Mapping[str, str] | None = None,
        masks: Mapping[str, str] | None = None,
        drop_remainder: bool = False,
        valid: str | None = None,
    ) -> "Dataset":
        """Stacks each `size` records, padding the axes that vary.

        Args:
            size: Records per batch.
            pad: The padding value of all number fields, or a dict by field. It is 0 by default,
                but with two or more integer fields of variable size it must be given.
            shapes: By field, sizes to pad to, without the batch axis; -1 is the batch's largest.
            multiple_of: Rounds up each size that is the batch's largest; one, or by field.
            side: Whether padding follows the values or precedes them.
            lengths: Field to the name of a new field of its true sizes: int64 [B], or [B, k]
                for k variable axes.
            masks: Field to the name of a new bool field that is true where values are real.
            drop_remainder: Leave out a last, short batch.
            valid: Fill a short batch up with padding, and mark the real rows in a new bool [B]
                field of this name.
        """
        if side not in ("right", "left"):
            raise invalid(f"side is {side!r}, but must be 'right' or 'left'.")
        options = {
            **_one_or_by_field("pad", pad, check.scalar),
            **_one_or_by_field("multiple_of", multiple_of, check.integer),
            "shapes": check.by_name("shapes", shapes, check.shape),
            "left": side == "left",
            "lengths": check.by_name("lengths", lengths, check.text),
            "masks": check.by_name("masks", masks, check.text),
            "drop_remainder": bool(drop_remainder),
            "valid": "" if valid is None else check.text("valid", valid),
        }
        return self._then("batch", check.integer("size", size), options)

    def graph(self) -> list[GraphOpCreation]:
        """The records of its ops, from the source on."""
        return list(map(GraphOpCreation.parse, self._native.graph()))

    def to_dot(self) -> str:
        """Graphviz source that draws its ops."""
        return to_dot(self.graph())

    def dump_graph(self, folder: Path) -> None:
        """Writes its ops as a tfdbg2 dump, as `infeed.dump_graph` does."""
        dump_graph(self.graph(), folder)

    def _then(self, name: str, *arguments: Any) -> "Dataset":
        return build((Step(name, arguments, check.caller()),), self)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Epoch 0, for a quick look. A `Loader` gives each pass a new order."""
        if self._iterated and any(step.name == "shuffle" for step in self._steps):
            warnings.warn(
                "Iterating a Dataset always gives epoch 0, so this shuffle repeats its order. "
                "Iterate infeed.Loader(dataset) for a new order in each pass.",
                stacklevel=2,
            )
        self._iterated = True
        return _core.Loader(self._native, None, None, True).start_pass()

    def __reduce__(self) -> tuple[Any, ...]:
        return build, (self._steps,)

    def __repr__(self) -> str:
        steps = " -> ".join(step.name for step in self._steps)
        fields = ", ".join(
            f"{name}: {dtype}{list(shape) or ''}" for name, (dtype, shape) in self.fields.items()
        )
        return f"<Dataset {steps} {{{fields}}}>"
