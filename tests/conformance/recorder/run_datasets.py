"""tf.data steps: one that builds a dataset, then `next` until it ends."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .runtime import Builder, Call, Runtime
from .tensors import Json, to_array

Dataset = Any


def _source(step: Json) -> Dataset:
    """The step's elements, as tuples whose ranks are known but whose sizes are not."""
    types, ranks = step["types"], step["ranks"]
    rows = [
        [tf.make_tensor_proto(to_array(part), part["dtype"]).SerializeToString() for part in parts]
        for parts in step["elements"]
    ]

    def parse(row: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(
            tf.ensure_shape(tf.io.parse_tensor(row[index], dtype), [None] * rank)
            for index, (dtype, rank) in enumerate(zip(types, ranks, strict=True))
        )

    table = tf.constant(rows, tf.string, shape=[len(rows), len(types)])
    return tf.data.Dataset.from_tensor_slices(table).map(parse)


def _padding(step: Json) -> Json:
    options = {"drop_remainder": step.get("drop_remainder", False)}
    if "padded_shapes" in step:
        options["padded_shapes"] = tuple(
            tf.TensorShape([None if size < 0 else size for size in shape])
            for shape in step["padded_shapes"]
        )
    if "padding_values" in step:
        options["padding_values"] = tuple(
            tf.constant(to_array(value), value["dtype"]) for value in step["padding_values"]
        )
    return options


def _padded_batch(source: Dataset, step: Json) -> Dataset:
    return source.padded_batch(step["batch_size"], **_padding(step))


def _bucket_by_sequence_length(source: Dataset, step: Json) -> Dataset:
    return source.bucket_by_sequence_length(
        lambda first, *_: tf.shape(first)[0],
        step["bucket_boundaries"],
        step["bucket_batch_sizes"],
        pad_to_bucket_boundary=step.get("pad_to_bucket_boundary", False),
        no_padding=step.get("no_padding", False),
        **_padding(step),
    )


def _interleave(source: Dataset, step: Json) -> Dataset:
    slices = tf.data.Dataset.from_tensor_slices
    return source.interleave(slices, step["cycle_length"], step["block_length"])


def _shard(source: Dataset, step: Json) -> Dataset:
    return source.shard(step["num_shards"], step["index"])


def _start(transform: Callable[[Dataset, Json], Dataset]) -> Builder:
    def build(runtime: Runtime, step: Json) -> Call:
        iterator = tf.compat.v1.data.make_initializable_iterator(transform(_source(step), step))
        runtime.objects["next"] = tf.nest.flatten(iterator.get_next())
        return Call(effect=iterator.initializer)

    return build


OPS: dict[str, Builder] = {
    "padded_batch": _start(_padded_batch),
    "bucket_by_sequence_length": _start(_bucket_by_sequence_length),
    "interleave": _start(_interleave),
    "shard": _start(_shard),
    "next": lambda runtime, _: Call(runtime.objects["next"]),
}
