"""Compares runs on threads, in processes and on actors."""

import contextlib
import copy
import hashlib
import json
import os
import random
import time
from pathlib import Path

import cloudpickle
import numpy as np
import pipelines
from media import encode, picture
from support import plain

import infeed
from infeed import _core, _dataset
from infeed._callbacks import Callback, FromIterable

# Workers then need not import it, nor pytest.
cloudpickle.register_pickle_by_value(pipelines)


def with_processes(ds, count):
    """The same Dataset, with so many processes for every callback that can have them."""
    calls = _core.calls(ds._native)
    for _, _, arguments, _ in calls:
        function = arguments.get("fn")
        if isinstance(function, Callback) and not isinstance(function, FromIterable):
            function = arguments["fn"] = copy.copy(function)
            function.concurrency, function.processes = 1, count
    return _dataset._unpickle(_core.__version__, calls)


def random_pipeline(seed, folder):
    """One that has a callback, and some output."""
    for attempt in range(100):
        (folder / str(attempt)).mkdir()
        made = pipelines.Composer(
            random.Random(f"{seed} {attempt}"), folder / str(attempt)
        ).pipeline()
        if made.output and _core.chains(made.ds._native, True)[0]:
            return made.ds
    raise AssertionError("No pipeline has a callback.")


def history(loader, epochs=2):
    """Each element with the state after it, and each pass's end with what it skipped."""
    events = []
    while loader.epoch < epochs:
        events += [(plain(element), json.dumps(loader.state_dict())) for element in loader]
        events.append(
            ([str(each.error) for each in loader.skipped()], json.dumps(loader.state_dict()))
        )
    return events


def check_same_run(local, other, chance, resumes=3):
    """Both give the same elements and states, and the second continues from those of the first."""
    expected = history(local)
    assert history(other) == expected, local._dataset
    for at in chance.choices(range(len(expected)), k=resumes):
        other.load_state_dict(json.loads(expected[at][1]))
        found, wanted = history(other), expected[at + 1 :]
        # A resumed pass does not list what was skipped before it.
        assert [e for e in found if isinstance(e[0], dict)] == [
            e for e in wanted if isinstance(e[0], dict)
        ], local._dataset


def digest(elements):
    """Of every byte, type and shape."""
    total = hashlib.sha256()
    for element in elements:
        for name, value in element.items():
            array = np.asarray(value)
            total.update(repr((name, array.dtype, array.shape)).encode() + array.tobytes())
    return total.hexdigest()


def photos(count, side=48):
    """JPEG files of several sizes in `image`, with `label`."""
    files = [encode(picture(side + n, side + 2 * n, seed=n), "JPEG") for n in range(8)]
    images = [files[n % 8] for n in range(count)]
    return infeed.from_arrays({"image": images, "label": np.arange(count) % 10})


def augmented(ds, side=32):
    ds = ds.decode_image("image").random_resized_crop("image", side).random_flip("image")
    ds = ds.rand_augment("image", 2, 9).normalize("image", [0.5] * 3, [0.25] * 3, layout="CHW")
    return ds.random_erase("image", 0.25)


def children(process=None):
    """The ids of a process's children, by default of this one's."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rsplit(")", 1)[1].split()[1]) == (process or os.getpid()):
                found.append(int(status.parent.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
