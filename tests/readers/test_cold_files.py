"""Files that are not in the page cache are read on I/O threads, and give the same batches."""

import pytest

READ_WARM_AND_COLD = """
    import contextlib, os, resource, sys
    from pathlib import Path
    import infeed

    names = sorted(Path(sys.argv[1]).glob("part*"))
    records = infeed.read_tfrecord(names)
    dataset = (records.shuffle(100) if sys.argv[2] == "shuffled" else records).batch(7)

    def read():
        loader = infeed.Loader(dataset, threads=2)
        loader.set_epoch(0)
        return [batch["value"] for batch in loader]

    def threads():
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # It has just ended.
                yield (task / "comm").read_text().strip()

    warm = read()
    for name in names:
        with open(name, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    assert read() == warm and sum(map(len, warm)) == 4000
    from_disk = resource.getrusage(resource.RUSAGE_SELF).ru_inblock > before
    print("infeed-io" in threads() if from_disk else "cached")
"""


@pytest.mark.parametrize("order", ["in order", "shuffled"])
def test_a_cold_pass_equals_a_warm_one(write, tmp_path, run_script, order):
    for part in range(100):
        write([b"%5d" % (40 * part + n) * 500 for n in range(40)], f"part{part:03}")
    used_io_threads = run_script(READ_WARM_AND_COLD, tmp_path, order)
    if used_io_threads == "cached":
        pytest.skip("The temporary folder is on no disk.")
    assert used_io_threads == "True"
