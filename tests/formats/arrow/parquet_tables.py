"""Writes Parquet files for the tests, as pyarrow and pandas do."""

import json

import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def save(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def save_frame(path, columns, index=(), **options):
    """As DataFrame.to_parquet does: NaN is null, and the metadata describes the index."""
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    metadata = {"pandas": json.dumps({"index_columns": list(index)})}
    return save(path, table.replace_schema_metadata(metadata), **options)


def as_released(state, arguments):
    """The state as version 1 had it, whose source had the arguments of another's."""
    return state | {"version": 1, "pipeline": arguments.state_dict()["pipeline"]}
