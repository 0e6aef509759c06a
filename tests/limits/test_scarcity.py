"""A full disk, few descriptors, and too little memory for threads."""

import os
import subprocess
import sys
import textwrap

import pytest
from cli_support import COMMAND, put
from faulty_server import Fault
from remote_support import MIB, sealed, server  # noqa: F401
from support import measures_memory

import infeed

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ON_A_FULL_DISK = """
import contextlib, os, random, subprocess, sys, warnings
import infeed

def names():
    return sorted(name for _, _, files in os.walk("disk") for name in files)

def fill():
    with contextlib.suppress(OSError), open("disk/filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))

@contextlib.contextmanager
def no_space(code="ResourceExhausted"):
    try:
        yield
    except infeed.Error as error:
        assert error.code == code and "No space left" in error.message, error
    else:
        raise AssertionError("Nothing was raised.")

def read_with_warning(dataset):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        values = [record["value"] for record in infeed.Loader(dataset)]
    assert ["No space left" in str(warning.message) for warning in caught] == [True], caught
    return values
"""


@pytest.fixture
def on_small_disk(monkeypatch):
    """Runs code that alone sees a file system of 256 KiB, at `disk`."""
    os.mkdir("disk")
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(infeed.__path__[0]))
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=256k none disk && "$@"', "sh"]
    if subprocess.run(["env", *mount, "true"], capture_output=True).returncode != 0:
        pytest.skip("This user may not mount a file system in a namespace of its own.")

    def run(code, *arguments):
        command = [*mount, sys.executable, "-c", ON_A_FULL_DISK + textwrap.dedent(code), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")

    return run


def test_a_full_disk_leaves_the_old_file_and_nothing_else(on_small_disk):
    on_small_disk("""
        infeed.write_file("disk/a", b"old")
        noise = random.randbytes(100_000)
        for codec in "none", "gzip", "zlib", "zstd":
            for count in 3, 30:  # The disk is found full on closing, or before.
                writer = infeed.RecordWriter("disk/a", codec)
                with no_space():
                    for _ in range(count):
                        writer.write(random.randbytes(100_000))
                    writer.close()
                with contextlib.suppress(infeed.Error):
                    writer.close()
                assert (names(), infeed.read_file("disk/a")) == (["a"], b"old")
        with no_space():
            infeed.write_file("disk/a", noise * 3)
        assert (names(), infeed.read_file("disk/a")) == (["a"], b"old")

        ops = infeed.read_lines("disk/a").graph()
        infeed.dump_graph(ops, "disk/dump")
        before = names()
        fill()
        with no_space():
            infeed.dump_graph(infeed.read_lines("disk/a").batch(2).graph(), "disk/dump")
        assert names() == sorted([*before, "filler"])
        assert infeed.read_graph_dump("disk/dump").ops == ops
    """)


def test_the_command_on_a_full_disk(on_small_disk):
    put("in.txt", ("x" * 999 + "\n") * 600)
    on_small_disk(
        """
        def convert(*flags):
            command = [sys.argv[1], "convert", "in.txt", "-o", "disk/out/a@2", *flags]
            result = subprocess.run([*command, "-z", "none"], capture_output=True, text=True)
            assert result.returncode == 1 and "No space left" in result.stderr, result
            assert names() == []

        convert()
        convert("-m", "50kB")
        """,
        COMMAND,
    )


@pytest.mark.parametrize("command", ["inspect", "inspect --json", "verify", "--help"])
def test_the_command_fails_if_its_report_cannot_be_written(command):
    with open("/dev/full", "w") as full:
        arguments = [COMMAND, *command.split(), put("a.txt", "x\n")]
        result = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, "No space left" in result.stderr) == (1, True)


def test_reading_goes_on_without_room_for_an_index_or_the_cache(on_small_disk, server):  # noqa: F811
    on_small_disk(
        """
        infeed.write_file("disk/lines", b"".join(b"%d\\n" % number for number in range(999)))
        fill()
        os.environ["INFEED_INDEX_DIR"] = "disk/indexes"
        lines = infeed.read_lines("disk/lines")
        assert sorted(map(int, read_with_warning(lines.shuffle_global()))) == list(range(999))
        with no_space("FailedPrecondition"):
            infeed.build_index(infeed.read_lines("disk/lines"))
        assert not [name for name in names() if name.endswith((".index", ".partial"))]

        os.remove("disk/filler")
        infeed.set_disk_cache("disk/cache")
        records = read_with_warning(infeed.read_fixed_length(sys.argv[1], 1 << 20))
        assert records == [b"x" * (1 << 20)] * 3
        assert not [name for name in names() if name.endswith(".partial")]
        """,
        server.put("remote", b"x" * 3 * MIB),
    )


FEW_DESCRIPTORS = """
    import resource, sys
    import infeed

    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    def count(*datasets):
        loaders = [infeed.Loader(dataset.batch(10), threads=32) for dataset in datasets]
        return sum(len(batch["value"]) for step in zip(*loaders) for batch in step)
"""


def test_thousands_of_files_with_256_descriptors(run_script):
    for number in range(2000):
        put(f"small/{number}", "x\n")
    run_script(
        FEW_DESCRIPTORS
        + """
    for data in infeed.read_lines("small/*"), infeed.read_files("small/*"):
        assert count(data, data.shuffle(99), data.shuffle_global()) == 6000
    """
    )


def test_many_sources_and_loaders_with_256_descriptors(run_script):
    for number in range(20):
        with open(f"large{number}", "wb") as sparse:
            sparse.truncate(600_000)
    script = """
    data = infeed.read_fixed_length("large*", 60_000)
    assert count(infeed.mix([data.shuffle(9)] * 30, [1] * 30).take(900)) == 900
    assert count(infeed.mix([data] * 30, [1] * 30).take(900)) == 900
    assert count(*[data.shuffle(9).take(50)] * 20) == 1000
    """
    run_script(FEW_DESCRIPTORS + script)


def test_downloads_leave_descriptors_for_the_program(run_script, server):  # noqa: F811
    for number in range(16):
        server.put(f"{number}", b"x")
    server.decide = lambda request: Fault(delay=0.2 if len(server.requests) > 16 else 0)
    script = """
    data = infeed.read_fixed_length(sys.argv[1] + "/{0..15}", 1)
    assert count(infeed.mix([data] * 20, [1] * 20, until="all")) == 320
    """
    run_script(FEW_DESCRIPTORS + script, server.url)
    assert server.most_active <= 128


@measures_memory
def test_no_room_for_a_thread_is_an_error_that_passes(run_script, write):
    script = """
        import sys
        import infeed
        from support import room_for

        data = infeed.read_tfrecord(sys.argv[1]).map(dict, concurrency=200)
        for make in lambda: infeed.Loader(data), lambda: infeed.Loader(data.repeat(1), threads=1):
            loader = make()
            try:
                with room_for(100, "VmSize"):
                    list(loader)
            except infeed.Error as error:
                print(error.code, "thread" in error.message)
            loader.load_state_dict(loader.state_dict())
            print(len(list(loader)))
    """
    assert run_script(script, write([b"a", b"b"])).split() == ["ResourceExhausted", "True", "2"] * 2
