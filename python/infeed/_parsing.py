"""The stages that read files, Examples and raw numbers."""

from collections.abc import Mapping
from typing import Self

from infeed import _arguments as check
from infeed._arguments import DTypeLike, Path, ShapeLike
from infeed._error import invalid
from infeed._fields import Feature, plain_feature
from infeed._stages import Stages


class ParsingStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def read_file(
        self,
        field: str,
        to: str | None = None,
        root: Path | None = None,
        *,
        max_record_bytes: int = 2 << 30,
    ) -> Self:
        """The bytes of the file whose path or URL a field holds, or of each in a list.

        Stages after it that only choose records, such as `shuffle`, are done before it, so their
        windows hold paths. A missing file is damage, which `skip_errors` can drop. So are a
        placeholder such as a Git LFS pointer, and a path that is empty or names no regular file.
        A missing local root or bucket is not, nor is a file that, with no `root`, lies beside the
        manifest instead. A server cannot say that a prefix is missing, so under a mistyped URL
        every file is, until the limit of `skip_errors` ends the pass.

        Args:
            field: The paths, or a json list of them. They are never globs, and `~` is not expanded.
            to: A new field for the contents. By default they replace the paths.
            root: The folder or URL that the paths are relative to. One that leaves it is damage,
                and is not read. Without it, they are relative to the working directory, and it is
                an error if the manifest's folder has another file of the same name, or is a URL.
                Under a folder, "a/../b" is "b" even if "a" is a link, and any URL is refused.
                Under a URL, "%", "?" and "#" in a path are escaped, each file gets the root's
                query, such as a signature, and ".." is refused in any encoding.
            max_record_bytes: A record whose files take more is a ResourceExhausted.
        """
        folder = None if root is None else check.paths([root])[0]
        if folder == b"":
            raise invalid("root is '', but must name a folder. The working directory is '.'.")
        return self._then(
            "read_file",
            field=check.text("field", field),
            to=check.optional("to", to, check.text),
            root=folder,
            max_record_bytes=check.integer("max_record_bytes", max_record_bytes),
        )

    def parse_example(self, features: Mapping[str, Feature]) -> Self:
        """Replaces the field `value`, a serialised Example, with the features."""
        return self._then(
            "parse_example", context=check.by_name("features", features, plain_feature)
        )

    def parse_sequence_example(
        self,
        context: Mapping[str, Feature],
        sequences: Mapping[str, Feature],
        *,
        allow_missing: bool = False,
        step_lengths: Mapping[str, str] | None = None,
    ) -> Self:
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
            context=check.by_name("context", context, plain_feature),
            sequences=check.by_name("sequences", sequences, plain_feature),
            allow_missing=bool(allow_missing),
            step_lengths=check.by_name("step_lengths", step_lengths, check.text),
        )

    def decode_raw(self, field: str, dtype: DTypeLike, shape: ShapeLike = (-1,)) -> Self:
        """Reads a bytes field as little-endian numbers. One size may be -1."""
        return self._then(
            "decode_raw",
            field=check.text("field", field),
            dtype=check.dtype(dtype),
            shape=check.shape("shape", shape),
        )
