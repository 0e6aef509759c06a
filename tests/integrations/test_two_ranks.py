"""With two processes, neither adapter shards again, and each process gets its own state back.

The test runs this file as both of them.
"""

import os
import subprocess
import sys
from pathlib import Path

import torch
from training import SaveEverywhere, Trainer, fit, make_loader, passes, weights, write_ids

from infeed.lightning import DataModule


def test_each_rank_resumes_its_own_data(tmp_path):
    ranks = []
    try:
        for rank in "01":
            env = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
            env.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
            env.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")  # Unused: they meet in a file.
            ranks.append(
                subprocess.Popen([sys.executable, __file__, tmp_path], env=os.environ | env)
            )
        assert [process.wait(300) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()


def check_lightning(folder, file):
    def data():
        return DataModule(lambda rank, world: make_loader(file.with_name(f"ids-{rank}-of-{world}")))

    options = {"strategy": "ddp", "devices": 2, "max_epochs": 2}
    saver = SaveEverywhere(folder)
    whole = fit(data(), callbacks=[saver], **options)
    assert whole.seen == passes(make_loader(file), 2)
    checkpoint, done = saver.saved[5]
    resumed = fit(data(), checkpoint, **options)
    assert (done, resumed.seen) == (3, whole.seen[3:])
    assert weights(resumed) == weights(whole)


def check_huggingface(folder, file):
    options = {"max_steps": 10, "ddp_backend": "gloo"}
    whole = Trainer(folder, make_loader(file), save_steps=3, **options)
    assert whole.args.world_size == 2
    whole.train()
    assert whole.seen == passes(make_loader(file), 2)
    torch.distributed.barrier()
    resumed = Trainer(folder, make_loader(file), save_strategy="no", **options)
    resumed.train(str(folder / "checkpoint-3"))
    assert resumed.seen == whole.seen[3:]
    assert weights(resumed.model) == weights(whole.model)


def main():
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    file = write_ids(folder / f"ids-{rank}-of-2", range(rank, 20, 2))
    check_lightning(folder, file)
    check_huggingface(folder, file)


if __name__ == "__main__":
    main()
