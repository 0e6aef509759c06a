"""The hand-off to PyTorch's streams, which needs a real GPU."""

import unittest

import numpy as np
import torch
from check_delivery import GPU, MEAN, STD, images, tokens

import infeed


class TorchTest(unittest.TestCase):
    def test_a_busy_stream_sees_the_right_batches(self):
        datasets = (
            tokens(2000).select("x").cast("x", "int64").batch(8, masks={"x": "mask"}),
            images(400).normalize("x", MEAN, STD, "CHW").cast("x", "bfloat16").batch(4),
            infeed.from_arrays({"x": np.zeros((4, 0), np.int32)}).batch(3),
        )
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            for dataset in datasets:
                copies = []
                with torch.cuda.stream(stream):
                    for batch in infeed.Loader(dataset, framework="torch", device=GPU):
                        torch.cuda._sleep(2_000_000)
                        copies.append({name: value.clone() for name, value in batch.items()})
                stream.synchronize()
                expected = infeed.Loader(dataset, framework="torch")
                for copy, batch in zip(copies, expected, strict=True):
                    for name, value in batch.items():
                        self.assertEqual(str(copy[name].device), GPU)
                        self.assertTrue(torch.equal(copy[name].cpu(), value))


if __name__ == "__main__":
    unittest.main()
