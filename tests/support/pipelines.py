"""Composes random pipelines, checking each stage against plain Python as it is added.

Records are {"id": int, "tokens": [int]}, and no token is 0.
"""

import dataclasses
import itertools

import numpy as np
from support import plain

import infeed
from infeed import Feature

FEATURES = {"id": Feature("int64"), "tokens": Feature("int64", [-1])}
FIELDS = {"id": "int64", "tokens": ("int64", [-1])}
LONGEST = 9
NO_LIMIT = 10**6


@dataclasses.dataclass
class Pipeline:
    ds: infeed.Dataset
    # Whether every opening of it, in any epoch or branch, has the same records, and their order.
    same_records: bool = True
    same_order: bool = True
    damaged: bool = False

    def __post_init__(self):
        self.output = plain(list(infeed.Loader(self.mended())))

    def mended(self):
        return self.ds.skip_errors(NO_LIMIT) if self.damaged else self.ds

    def then(self, ds, **changes):
        return dataclasses.replace(self, ds=ds, **changes)

    def gives(self, expected):
        assert self.output == expected, self.ds
        return self

    def holds(self, expected):
        assert sorted(map(repr, self.output)) == sorted(map(repr, expected)), self.ds
        return self

    def resembles(self, expected):
        """As far as openings are alike."""
        if self.same_order and self.same_records:
            return self.gives(expected)
        return self.holds(expected) if self.same_records else self


def chunks(items, size):
    return [items[i : i + size] for i in range(0, len(items), size)]


def copies(record):
    return [
        {"id": record["id"] * 3 + n, "tokens": record["tokens"]} for n in range(record["id"] % 3)
    ]


def reverse(record):
    return {"id": record["id"] + 1, "tokens": record["tokens"][::-1]}


class Chunked(list):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Composer:
    def __init__(self, random, folder):
        self.random = random
        self.folder = folder
        self.numbers = itertools.count()

    def pipeline(self):
        pipeline = self.branch(depth=2)
        if pipeline.damaged:
            pipeline = self.skip_errors(pipeline)
        last = self.random.choice([None, self.batch, self.bucket, self.batch_by_length, self.pack])
        if last is None:
            return pipeline
        pipeline = last(pipeline)
        stages = [self.shuffle, self.repeat, self.take, self.skip, self.endless]
        for stage in self.random.sample(stages, self.random.choice([0, 0, 1, 2])):
            pipeline = stage(pipeline)
        return pipeline

    def branch(self, depth):
        sources = [self.files, self.files, self.arrays, self.iterable, self.sequence]
        combinations = [self.concatenate, self.mix] if depth else []
        source = self.random.choice(sources + combinations)
        pipeline = source(depth - 1) if source in combinations else source()
        stages = [
            *(self.map, self.flat_map, self.filter, self.random_map, self.map_many),
            *(self.filter_length, self.truncate, self.edit_fields, self.skip_errors),
            *(self.shuffle, self.shuffle, self.split, self.repeat, self.take, self.skip),
            self.endless,
        ]
        for stage in self.random.choices(stages, k=self.random.randint(0, 2 + depth)):
            pipeline = stage(pipeline)
        return pipeline

    def size(self):
        return self.random.choice([1, 2, 3, 7, 20, 100])

    def seed(self):
        return self.random.randrange(100)

    def options(self):
        return {
            "concurrency": self.random.choice([1, 3]),
            "fields": self.random.choice([None, FIELDS]),
        }

    # Sources.

    def records(self):
        def tokens():
            return self.random.choices(range(1, 100), k=self.random.randint(0, LONGEST))

        count = self.random.choice([0, 1, 5, 20, 20, 50])
        return [{"id": next(self.numbers), "tokens": tokens()} for _ in range(count)]

    def files(self):
        damage = self.random.choice([0, 0, 0.2])
        paths, expected = [], []
        for _ in range(self.random.choice([1, 2, 4])):
            paths.append(self.folder / f"file-{next(self.numbers)}")
            expected += self.write(paths[-1], self.records(), damage)
        ds = infeed.read_tfrecord(paths).parse_example(FEATURES)
        return Pipeline(ds, damaged=damage > 0).gives(expected)

    def write(self, path, records, damage):
        """Returns the records that are not damaged."""
        compression = "none" if damage else self.random.choice(["none", "gzip", "zstd"])
        good, flips, offset = [], [], 0
        with infeed.RecordWriter(path, compression) as writer:
            for record in records:
                data = infeed.encode_example({**record, "tokens": np.int64(record["tokens"])})
                if self.random.random() >= damage:
                    good.append(record)
                elif self.random.random() < 0.3:
                    data = b"\xffNot an Example"
                else:  # In the payload, or in the length, unless that tells the file's format.
                    flips.append(offset + self.random.choice([13, 0 if offset else 13]))
                writer.write(data)
                offset += len(data) + 16
        contents = bytearray(path.read_bytes())
        for flip in flips:
            contents[flip] ^= 0x40
        path.write_bytes(contents)
        return good

    def arrays(self):
        records = [*self.records(), {"id": 1, "tokens": [1]}, {"id": 2, "tokens": []}]
        columns = {name: [record[name] for record in records] for name in FIELDS}
        return Pipeline(infeed.from_arrays(columns)).gives(records)

    def iterable(self):
        records = self.records()
        ds = infeed.from_iterable(lambda: records, fields=self.options()["fields"])
        return Pipeline(ds).gives(records)

    def sequence(self):
        records = self.random.choice([list, Chunked])(self.records())
        ds = infeed.from_sequence(records, fields=self.options()["fields"])
        return Pipeline(ds).gives(list(records))

    def inputs(self, depth):
        inputs = [self.branch(depth) for _ in range(self.random.randint(1, 3))]
        return inputs, {
            "same_records": all(each.same_records for each in inputs),
            "same_order": all(each.same_order for each in inputs),
            "damaged": any(each.damaged for each in inputs),
        }

    def concatenate(self, depth):
        inputs, traits = self.inputs(depth)
        joined = Pipeline(infeed.concatenate([each.ds for each in inputs]), **traits)
        return joined.resembles([record for each in inputs for record in each.output])

    def mix(self, depth):
        inputs, traits = self.inputs(depth)
        weights = [self.random.choice([0.5, 1, 5]) for _ in inputs]
        until = self.random.choice(["all", "all", "first", "all_seen"])
        if until == "all_seen" and not all(each.same_records and each.output for each in inputs):
            until = "first"  # An empty input cannot keep its weight.
        ds = infeed.mix([each.ds for each in inputs], weights, self.seed(), until, source="from")
        mixed = Pipeline(ds, **traits)
        for index, each in enumerate(inputs):
            drawn = [record["id"] for record in mixed.output if record["from"] == index]
            expected = [record["id"] for record in each.output]
            if each.same_order and each.same_records:
                trips = len(drawn) // len(expected) + 1 if until == "all_seen" else 1
                assert drawn == (expected * trips)[: None if until == "all" else len(drawn)], ds
                assert until == "first" or len(drawn) >= len(expected), ds
        same_records = mixed.same_records and until == "all"
        return mixed.then(ds.select(*FIELDS), same_order=False, same_records=same_records)

    # Stages that take one record at a time.

    def map(self, p):
        return p.then(p.ds.map(reverse, **self.options())).gives(list(map(reverse, p.output)))

    def flat_map(self, p):
        expected = [copy for record in p.output for copy in copies(record)]
        return p.then(p.ds.flat_map(copies, **self.options())).gives(expected)

    def filter(self, p):
        ds = p.ds.filter(lambda r: r["id"] % 4, concurrency=self.options()["concurrency"])
        return p.then(ds).gives([record for record in p.output if record["id"] % 4])

    def random_map(self, p):
        def renumber(record, rng):
            return {**record, "id": rng.integers(1000)}

        result = p.then(
            p.ds.random_map(renumber, self.seed(), **self.options()), same_records=False
        )
        assert [r["tokens"] for r in result.output] == [r["tokens"] for r in p.output], result.ds
        return result

    def map_many(self, p):
        def without_the_last(columns):
            return {name: column[::-1][len(column) > 1 :] for name, column in columns.items()}

        size = self.size()
        groups = chunks(p.output, size)
        # A shuffle that follows may change the order of the input, and so the groups.
        ds = p.ds.map_many(without_the_last, size, **self.options())
        expected = [record for group in groups for record in group[::-1][len(group) > 1 :]]
        return p.then(ds, same_records=False).gives(expected)

    def filter_length(self, p):
        expected = [record for record in p.output if 2 <= len(record["tokens"]) <= 8]
        return p.then(p.ds.filter_length("tokens", 2, 8)).gives(expected)

    def truncate(self, p):
        expected = [{**record, "tokens": record["tokens"][:5]} for record in p.output]
        return p.then(p.ds.truncate("tokens", 5)).gives(expected)

    def edit_fields(self, p):
        ds = p.ds.cast("tokens", "float32").rename({"id": "n"}).select("tokens", "n")
        ds = ds.rename({"n": "id"}).select(*FIELDS).cast("tokens", "int64")
        return p.then(ds).gives(p.output)

    def skip_errors(self, p):
        return p.then(p.ds.skip_errors(NO_LIMIT), damaged=False).gives(p.output)

    # Order.

    def shuffle(self, p):
        return p.then(p.ds.shuffle(self.size(), self.seed()), same_order=False).resembles(p.output)

    def split(self, p):
        try:
            p.ds.split([1])
        except infeed.Error as error:
            assert "must come before map_many" in str(error) or "from_sequence" in str(error)
            return p
        parts = [p.then(ds, same_records=False) for ds in p.ds.split([3, 1], self.seed())]
        p.holds(parts[0].output + parts[1].output)
        return parts[0]

    def repeat(self, p):
        count = self.random.choice([1, 2, 2, 3])
        return p.then(p.ds.repeat(count)).resembles(p.output * count)

    def cut(self, p, ds, expected):
        result = p.then(ds, same_records=p.same_records and p.same_order)
        return result if p.damaged else result.gives(expected)  # Damaged records count too.

    def take(self, p):
        count = self.random.randint(len(p.output) // 2, len(p.output) + 1)
        return self.cut(p, p.ds.take(count), p.output[:count])

    def skip(self, p):
        count = self.random.randint(0, len(p.output) // 2 + 1)
        return self.cut(p, p.ds.skip(count, allow_shuffled=True), p.output[count:])

    def endless(self, p):
        if not (p.output and p.same_records):
            return p
        count = self.random.randint(1, 3 * len(p.output))
        result = p.then(p.ds.repeat().take(count), same_records=p.same_order)
        return result.gives((p.output * 3)[:count]) if p.same_order and not p.damaged else result

    # Batching.

    def batched(self, p, ds):
        """With the records of each batch, whose padding it checks."""
        result = p.then(ds, same_records=False)
        groups = []
        for batch in result.output:
            rows = list(zip(batch["id"], batch["tokens"], batch["n"], strict=True))
            assert all(len(row) == max(batch["n"]) and not any(row[n:]) for _, row, n in rows), ds
            groups.append([{"id": id, "tokens": row[:n]} for id, row, n in rows])
        return result, groups

    def batch(self, p):
        size, drop = self.size(), self.random.random() < 0.3
        ds = p.ds.batch(size, lengths={"tokens": "n"}, drop_remainder=drop)
        result, groups = self.batched(p, ds)
        assert groups == [c for c in chunks(p.output, size) if len(c) == size or not drop], ds
        return result

    def bucket(self, p):
        def bucket_of(record):
            return (len(record["tokens"]) >= 3) + (len(record["tokens"]) >= 7)

        sizes, wait = [self.size() for _ in range(3)], self.random.choice([None, 120])
        ds = p.ds.bucket("tokens", [3, 7], sizes, max_wait=wait, lengths={"tokens": "n"})
        result, groups = self.batched(p, ds)
        for bucket, size in enumerate(sizes):
            records = [record for record in p.output if bucket_of(record) == bucket]
            found = [group for group in groups if bucket_of(group[0]) == bucket]
            assert [record for group in found for record in group] == records, ds
            assert wait or found == chunks(records, size), ds
        return result

    def batch_by_length(self, p):
        budget = self.random.choice([LONGEST, 20, 100])
        ds = p.ds.batch_by_length("tokens", budget, self.size(), lengths={"tokens": "n"})
        result, groups = self.batched(p, ds)
        assert all(len(batch["n"]) * max(batch["n"]) <= budget for batch in result.output), ds
        p.holds([record for group in groups for record in group])
        return result

    def pack(self, p):
        length, split = self.random.choice([LONGEST, 32]), self.random.random() < 0.5
        ds = p.ds.select("tokens").pack(
            "tokens", length, split=split, segments="segment", window=self.size()
        )
        result = p.then(ds, same_records=False)
        records = [record["tokens"] for record in p.output if record["tokens"]]
        if split:
            rows = chunks([token for record in records for token in record], length)
            padded = [row + [0] * (length - len(row)) for row in rows]
            assert [row["tokens"] for row in result.output] == padded, ds
        else:
            segments = [
                [token for token, s in zip(row["tokens"], row["segment"], strict=True) if s == n]
                for row in result.output
                for n in set(row["segment"]) - {0}
            ]
            assert sorted(segments) == sorted(records), ds
        return result.then(ds.batch(2)) if self.random.random() < 0.5 else result
