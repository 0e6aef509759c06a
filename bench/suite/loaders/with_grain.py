"""Grain. Records are batched before they are parsed, which spares it a call for each."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grain
import numpy as np
from absl import flags
from google.protobuf import descriptor_pb2, message_factory

from ..workloads import BANDS, COLUMNS, Batch, Job
from . import opencv, shared

flags.FLAGS.mark_as_parsed()
GROUP = 256


@functools.cache
def example_class() -> Any:
    """tf.train.Example's wire format, so that the workers need not import TensorFlow."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    field = descriptor_pb2.FieldDescriptorProto
    feature = file.message_type.add(name="Feature")
    for number, kind in enumerate(("bytes", "float", "int64"), 1):
        values = file.message_type.add(name=kind.title()).field.add(name="value", number=1)
        values.type, values.label = getattr(field, f"TYPE_{kind.upper()}"), field.LABEL_REPEATED
        feature.field.add(name=kind, number=number, type_name=kind.title())
    features = file.message_type.add(name="Features")
    features.field.add(name="feature", number=1, type_name="FeatureEntry", label="LABEL_REPEATED")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    file.message_type.add(name="Example").field.add(name="all", number=1, type_name="Features")
    return message_factory.GetMessages([file])["Example"]


def parse(field: str, records: Sequence[bytes]) -> Batch:
    examples = [each.all.feature for each in map(example_class().FromString, records)]
    if field == "label":
        return {
            name: np.array([each[name].int64.value[0] for each in examples])
            if dtype == "int64"
            else np.array([each[name].float.value[0] for each in examples], dtype)
            for name, dtype in COLUMNS.items()
        }
    if field == "tokens":
        values = shared.pad(field, [np.asarray(each[field].int64.value) for each in examples])
    elif field == "frames":
        rows = (np.frombuffer(each[field].bytes.value[0], np.float32) for each in examples)
        values = shared.pad(field, [row.reshape(-1, BANDS) for row in rows])
    else:
        values = opencv.augment(each[field].bytes.value[0] for each in examples)
    return {field: values, "label": np.array([each["label"].int64.value[0] for each in examples])}


class ReadShard(grain.experimental.FlatMapTransform):  # type: ignore[misc]
    """Small records travel in groups, since each element costs Grain tens of microseconds."""

    max_fan_out = 2**31

    def __init__(self, job: Job) -> None:
        self._job = job

    def flat_map(self, name: str) -> list[list[bytes]]:
        work = self._job.workload
        lines = work.name == "jsonl"
        records = shared.lines([name]) if lines else grain.experimental.TFRecordIterDataset(name)
        return list(shared.grouped(shared.shuffled(records, work.window // self._job.cores), GROUP))


def load(job: Job) -> Any:
    work, passes = job.workload, 1 if job.one_pass else None
    finish = shared.parse_json if work.name == "jsonl" else functools.partial(parse, work.field)
    # Worker processes pay only where the GIL is the limit, and batches are small.
    threads = job.cores if work.name in ("files", "frames", "images") else 0
    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    if work.name == "files":
        names = grain.MapDataset.source(job.files).repeat(passes)
        batches = names.batch(work.batch, batch_fn=shared.read_files).to_iter_dataset(reading)
    elif Path(job.files[0]).name.startswith("arrayrecord"):
        source = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(job.files))
        records = source.shuffle(seed=0).repeat(passes)
        batches = records.batch(work.batch, batch_fn=finish).to_iter_dataset(reading)
    else:
        names = grain.MapDataset.source(job.files).shuffle(seed=0).repeat(passes)
        groups = grain.experimental.FlatMapIterDataset(
            names.to_iter_dataset(reading), ReadShard(job)
        )
        joined = groups.batch(work.batch // GROUP, batch_fn=lambda some: [*itertools.chain(*some)])
        batches = joined.map(finish)
    if threads:
        return batches
    return batches.mp_prefetch(grain.MultiprocessingOptions(job.cores, per_worker_buffer_size=2))
