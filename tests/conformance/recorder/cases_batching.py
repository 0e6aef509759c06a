"""batching.jsonl: padded_batch, bucket_by_sequence_length, interleave and shard."""

import itertools
from collections.abc import Sequence
from typing import Any

from .suite import Case, Suite
from .tensors import Json, random_shape, random_tensor, tensor

BUCKET = "bucket_by_sequence_length"
_MAX_ERRORS = 3


def _source(elements: Sequence[Sequence[Json]]) -> Json:
    first = elements[0] if elements else [tensor("int32", [])]
    types, ranks = [part["dtype"] for part in first], [len(part["shape"]) for part in first]
    return {"types": types, "ranks": ranks, "elements": elements}


def _vectors(lengths: Sequence[int]) -> Json:
    """int32 vectors of these lengths, counting up from 1 across all of them."""
    counter = itertools.count(1)
    return _source([[tensor("int32", list(itertools.islice(counter, n)))] for n in lengths])


def _scalars(count: int) -> Json:
    return _source([[tensor("int32", value)] for value in range(count)]) | {"ranks": [0]}


def _shaped(case: Case, dtype: str, shapes: Sequence[Sequence[int]]) -> Json:
    return _source([[random_tensor(case.rng, dtype, shape)] for shape in shapes])


def _iterate(case: Case, op: str, source: Json, **arguments: Any) -> None:
    """Builds the dataset and reads it to its end, going on after an error."""
    if "error" in case.step(op, **arguments, **source):
        return
    errors = 0
    while errors < _MAX_ERRORS and (error := case.step("next").get("error")) != "OutOfRange":
        errors += error is not None


def _padded_batch(suite: Suite) -> None:
    vectors: dict[str, tuple[list[int], Json]] = {
        "to_longest": ([1, 3, 2, 2, 4], {}),
        "drop_remainder": ([1, 3, 2, 2, 4], {"drop_remainder": True}),
        "drop_remainder_none_left": ([1, 3], {"drop_remainder": True}),
        "drop_remainder_drops_all": ([1], {"drop_remainder": True}),
        "no_elements": ([], {}),
        "empty_elements": ([0, 0, 0, 2], {}),
        "padding_value": ([1, 3, 0], {"padding_values": [tensor("int32", -1)]}),
        "fixed_shape": ([1, 3, 0], {"padded_shapes": [[4]]}),
        "fixed_shape_exact": ([3, 3], {"padded_shapes": [[3]]}),
        "fixed_shape_zero": ([0, 0], {"padded_shapes": [[0]]}),
        "too_long": ([1, 2, 1, 4, 3], {"padded_shapes": [[3]]}),
        "too_long_in_dropped_remainder": (
            [1, 2, 4],
            {"padded_shapes": [[3]], "drop_remainder": True},
        ),
        "batch_size_1": ([2, 1], {"batch_size": 1}),
        "batch_size_above_count": ([2, 1], {"batch_size": 9}),
        "batch_size_0": ([1], {"batch_size": 0}),
        "batch_size_negative": ([1], {"batch_size": -1}),
    }
    for name, (lengths, options) in vectors.items():
        with suite.case(f"padded_batch/{name}") as case:
            _iterate(case, "padded_batch", _vectors(lengths), **({"batch_size": 2} | options))
    shaped: dict[str, tuple[list[list[int]], list[int] | None]] = {
        "scalars": ([[], []], None),
        "rank2": ([[1, 3], [2, 1]], None),
        "rank2_one_fixed": ([[1, 2], [2, 1]], [-1, 3]),
        "rank2_too_wide": ([[1, 2], [1, 4]], [-1, 3]),
        "rank2_empty_elements": ([[0, 3], [2, 0]], None),
        "rank3": ([[2, 1, 1], [1, 2, 2]], None),
        "rank4": ([[2, 1, 1, 2], [1, 2, 1, 1]], [-1, -1, 2, -1]),
    }
    for name, (shapes, padded) in shaped.items():
        with suite.case(f"padded_batch/{name}") as case:
            source = _shaped(case, "int32", shapes)
            _iterate(case, "padded_batch", source, batch_size=2, padded_shapes=padded and [padded])
    fills = {
        "string": "<pad>",
        "bool": True,
        "float32": float("nan"),
        "float16": 0.5,
        "bfloat16": -2,
    }
    for dtype, fill in fills.items():
        for name, values in (("default", None), ("given", [tensor(dtype, fill)])):
            with suite.case(f"padded_batch/{dtype}_{name}_padding") as case:
                source = _shaped(case, dtype, [[1], [3]])
                _iterate(case, "padded_batch", source, batch_size=2, padding_values=values)


def _buckets(suite: Suite) -> None:
    to_boundary = {"pad_to_bucket_boundary": True}
    variants: dict[str, tuple[list[int], Json]] = {
        "boundary_belongs_to_next_bucket": ([2, 3, 4, 5, 0, 6], {}),
        "full_batches_leave_at_once": ([1, 5, 3, 6, 4, 2], {}),
        "leftovers_in_bucket_order": ([6, 3, 1], {}),
        "leftovers_after_full_batches": ([3, 6, 4, 1, 3, 5, 7], {}),
        "batch_size_per_bucket": ([1, 3, 5, 2, 4, 6, 1, 1], {"bucket_batch_sizes": [3, 2, 1]}),
        "drop_remainder": ([1, 3, 2, 6], {"drop_remainder": True}),
        "no_elements": ([], {}),
        "no_boundaries": ([1, 4, 2], {"bucket_boundaries": [], "bucket_batch_sizes": [2]}),
        "repeated_boundary": ([2, 3, 4], {"bucket_boundaries": [3, 3]}),
        "unsorted_boundaries": ([1, 4, 6, 2], {"bucket_boundaries": [5, 3]}),
        "padding_value": ([1, 2], {"padding_values": [tensor("int32", -1)]}),
        "fixed_shape": ([1, 3, 2], {"padded_shapes": [[4]]}),
        "to_boundary": ([1, 3, 0, 3, 4], to_boundary),
        "to_boundary_too_long": ([1, 5, 3], to_boundary),
        "to_boundary_with_fixed_shape": ([1, 3], to_boundary | {"padded_shapes": [[6]]}),
        "no_padding": ([2, 4, 2, 4], {"no_padding": True}),
        "no_padding_uneven": ([1, 2], {"no_padding": True}),
        "batch_size_0": ([1], {"bucket_batch_sizes": [0, 2, 2]}),
    }
    usual = {"bucket_boundaries": [3, 5], "bucket_batch_sizes": [2, 2, 2]}
    for name, (lengths, options) in variants.items():
        with suite.case(f"bucket/{name}") as case:
            _iterate(case, BUCKET, _vectors(lengths), **(usual | options))
    with suite.case("bucket/to_boundary_pads_every_variable_dimension") as case:
        _iterate(case, BUCKET, _shaped(case, "int32", [[1, 1], [3, 1]]), **usual, **to_boundary)


def _order(suite: Suite) -> None:
    interleaves = {  # Lengths of the inputs, cycle length, block length.
        "round_robin": ([2, 2, 2], 3, 1),
        "cycle_1": ([2, 3], 1, 2),
        "blocks": ([3, 3, 3], 2, 2),
        "input_ends_with_its_block": ([2, 4, 2], 2, 2),
        "uneven": ([1, 4, 2, 1], 2, 1),
        "empty_inputs": ([0, 3, 0, 0, 2], 2, 1),
        "cycle_above_count": ([2, 1], 5, 1),
        "block_above_length": ([2, 1, 2], 2, 9),
        "no_inputs": ([], 2, 1),
        "cycle_0": ([1], 0, 1),
        "block_0": ([1], 1, 0),
    }
    for name, (lengths, cycle, block) in interleaves.items():
        with suite.case(f"interleave/{name}") as case:
            _iterate(case, "interleave", _vectors(lengths), cycle_length=cycle, block_length=block)
    shards = {  # Elements, shards, index.
        "first": (7, 3, 0),
        "last": (7, 3, 2),
        "one_shard": (3, 1, 0),
        "more_shards_than_elements": (2, 5, 3),
        "no_elements": (0, 2, 0),
        "index_too_large": (3, 2, 2),
        "index_negative": (3, 2, -1),
        "zero_shards": (3, 0, 0),
    }
    for name, (count, num_shards, index) in shards.items():
        with suite.case(f"shard/{name}") as case:
            _iterate(case, "shard", _scalars(count), num_shards=num_shards, index=index)


def directed(suite: Suite) -> None:
    _padded_batch(suite)
    _buckets(suite)
    _order(suite)


def _random_padded_batch(case: Case) -> None:
    rng = case.rng
    types = rng.choices(("int32", "int64", "float32", "string", "bool"), k=rng.randint(1, 2))
    shapes = [rng.choices((-1, -1, 3), k=rng.choice((0, 1, 1, 2))) for _ in types]
    elements = [
        [
            random_tensor(rng, t, random_shape(rng, [-1] * len(s)))
            for t, s in zip(types, shapes, strict=True)
        ]
        for _ in range(rng.randint(2, 6))
    ]
    _iterate(
        case,
        "padded_batch",
        _source(elements),
        batch_size=rng.randint(2, 4),
        padded_shapes=shapes,
        padding_values=rng.choice((None, [random_tensor(rng, dtype, []) for dtype in types])),
        drop_remainder=rng.random() < 0.3,
    )


def _random_buckets(case: Case) -> None:
    rng = case.rng
    boundaries = sorted(rng.sample(range(2, 8), rng.randint(1, 3)))
    to_boundary = rng.random() < 0.4
    lengths = rng.choices(range(boundaries[-1] if to_boundary else 9), k=rng.randint(5, 10))
    _iterate(
        case,
        BUCKET,
        _vectors(lengths),
        bucket_boundaries=boundaries,
        bucket_batch_sizes=[rng.randint(1, 4) for _ in range(len(boundaries) + 1)],
        pad_to_bucket_boundary=to_boundary,
        drop_remainder=rng.random() < 0.2,
    )


def _random_interleave(case: Case) -> None:
    rng = case.rng
    source = _vectors(rng.choices(range(5), k=rng.randint(3, 6)))
    cycle, block = rng.randint(2, 4), rng.randint(1, 3)
    _iterate(case, "interleave", source, cycle_length=cycle, block_length=block)


def _random_shard(case: Case) -> None:
    rng = case.rng
    count = rng.randint(2, 5)
    source = _scalars(rng.randint(3, 12))
    _iterate(case, "shard", source, num_shards=count, index=rng.randrange(count))


def seeded(suite: Suite) -> None:
    suite.random_cases("padded_batch", 12, _random_padded_batch)
    suite.random_cases("bucket", 12, _random_buckets)
    suite.random_cases("interleave", 10, _random_interleave)
    suite.random_cases("shard", 4, _random_shard)
