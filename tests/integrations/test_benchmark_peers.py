"""infeed.benchmark on the frameworks' own loaders."""

import time

import numpy as np
import pytest

import infeed


class Busy:
    """Each record takes 10 ms of CPU time."""

    def __len__(self):
        return 22

    def __getitem__(self, index):
        start = time.process_time()
        while time.process_time() < start + 0.01:
            pass
        return np.zeros(5), index, f"name {index}"


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("persistent", [False, True])
def test_a_dataloaders_workers_count(persistent):
    from torch.utils.data import DataLoader

    options = {"num_workers": 2, "multiprocessing_context": "fork"}
    loader = DataLoader(Busy(), 4, persistent_workers=persistent, **options)
    result = infeed.benchmark(loader, passes=2, max_seconds=None)
    assert (result.records, result.batches) == (44, 12)
    assert result.cpu_seconds >= 0.4
    assert result.processes >= 3 or not persistent


def test_tf_data():
    import tensorflow as tf

    records = tf.data.Dataset.range(10).map(lambda n: ({"x": tf.range(n), "text": "a"}, n))
    with pytest.warns(UserWarning, match="each batch as one record"):
        assert infeed.benchmark(records).records == 10
    assert infeed.benchmark(records.padded_batch(4)).records == 10
    assert infeed.benchmark(records.ragged_batch(4).repeat(), max_batches=4).records == 14
