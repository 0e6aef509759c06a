"""What goes to remote workers, and what their loss does, with workers inside this process.

tests/integrations/on_ray has real actors.
"""

import pickle
import random
import sys
import threading

import numpy as np
import pytest
from on_workers import augmented, check_same_run, digest, photos, random_pipeline
from sound import encode
from support import raises

import infeed
from infeed import Loader, _core
from infeed._arguments import Held
from infeed._worker_setup import Worker, pickle_chains
from infeed._workers import start_workers


@pytest.fixture(autouse=True)
def own_import_hooks(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))


class Remote(Loader):
    """`loses(request, alone)` says whether a job's worker is lost."""

    def __init__(self, dataset, loses=lambda request, alone: False, **options):
        super().__init__(dataset, **options)
        self.loses = loses
        self.reply_bytes = []

    def _functions(self):
        return (*super()._functions(), Held())

    def _start_workers(self):
        loses, reply_bytes, lock = self.loses, self.reply_bytes, threading.Lock()

        def start(chains):
            pickled = pickle_chains(chains)
            worker = Worker(lambda: pickle.loads(pickled))

            def run(request, alone, _):
                with lock:
                    if loses(request.tobytes(), alone):
                        return "It was lost."
                    reply = worker.runner.run(request)
                    reply_bytes.append(len(reply))
                    return reply

            return _core.remote_workers(run, 2, 8 << 20)

        start_workers(self._native, self._dataset._native, self._memory, start)

    def sent(self):
        return [op.name.split("_")[0] for op in self.stats().ops if op.workers]


@pytest.mark.filterwarnings("ignore:skip.. after shuffle")
@pytest.mark.parametrize("seed", range(100, 140))
def test_a_random_pipeline_has_the_same_batches_and_states_despite_losses(seed, tmp_path):
    ds, chance = random_pipeline(seed, tmp_path), random.Random(seed)
    losses = random.Random(seed)
    remote = Remote(ds, lambda _, alone: not alone and losses.random() < 0.2)
    check_same_run(Loader(ds), remote, chance)


def clips(count):
    seconds = np.arange(count) % 7 / 50 + 0.05
    files = [encode(np.sin(np.arange(int(8000 * n)) * n), rate=8000) for n in seconds]
    return infeed.from_arrays({"clip": files, "seconds": seconds})


def damaged_photos():
    files = [record["image"] for record in photos(20)]
    return infeed.from_arrays(
        {"image": [b"no image" if n % 6 == 0 else f for n, f in enumerate(files)]}
    )


def views():
    boxes = np.tile(np.float32([[[2, 3, 30, 40]]]), (20, 1, 1))
    ds = infeed.from_arrays({"image": [record["image"] for record in photos(20)], "boxes": boxes})
    ds = ds.decode_image("image").random_flip("image", boxes="boxes").shuffle(3)
    ds = ds.random_resized_crop("image", 16, boxes="boxes").cast("boxes", "float64")
    return ds.random_crop("image", 8, to="view").color_jitter("view", 0.4)


IMAGE_STAGES = ["DecodeImage", "RandomResizedCrop", "RandomFlip", "RandAugment"]
PIPELINES = {
    "augment": (
        lambda: augmented(photos(30).shuffle(8)).batch(4).mixup("image", "label", 10),
        IMAGE_STAGES,
    ),
    "shuffled after normalize": (lambda: augmented(photos(12)).shuffle(5), IMAGE_STAGES),
    "a callback between": (
        lambda: photos(12).decode_image("image").map(dict).resize("image", (9, 9)).batch(5),
        ["DecodeImage", "Map", "Resize"],
    ),
    "views and boxes": (
        views,
        ["DecodeImage", "RandomResizedCrop", "Cast", "RandomCrop", "ColorJitter"],
    ),
    "inferred fields": (
        lambda: (
            damaged_photos()
            .decode_image("image", mode="unchanged")
            .resize("image", (9, 9))
            .skip_errors(4)
        ),
        ["DecodeImage", "Resize"],
    ),
    "a split": (lambda: photos(30).decode_image("image").split([1, 1])[0], ["DecodeImage"]),
    "an inferred rate": (lambda: clips(9).decode_audio("clip").batch(2), ["DecodeAudio"]),
    "batches by a duration": (
        lambda: (
            clips(30)
            .decode_audio("clip", resample=16000, mono=True)
            .log_mel("clip", "kaldi")
            .spec_augment("clip")
            .batch_by_length("seconds", 0.5, window=11)
        ),
        ["DecodeAudio", "LogMel", "SpecAugment"],
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_native_stages_give_the_same_bytes(name):
    make, sent = PIPELINES[name]
    ds = make()
    local, remote = Loader(ds), Remote(ds)
    assert digest(remote) == digest(local)
    assert remote.sent() == sent
    assert [op.records for op in remote.stats().ops] == [op.records for op in local.stats().ops]
    check_same_run(local, remote, random.Random(0))


def test_images_travel_as_uint8_and_once():
    remote = Remote(augmented(photos(64), side=64).batch(8))
    list(remote)
    assert 1 < sum(remote.reply_bytes) / (64 * 64 * 64 * 3) < 1.1


def test_jobs_shrink_to_fit_the_budget():
    remote = Remote(augmented(photos(200), side=64).batch(1), memory=1 << 20)
    list(remote)
    assert max(remote.reply_bytes) <= (1 << 20) / 4 / 4


def test_a_record_that_kills_workers_is_found():
    texts = [b"poison" if n == 77 else b"fine" for n in range(200)]
    remote = Remote(infeed.from_arrays({"x": texts}).map(dict), lambda job, _: b"poison" in job)
    seen = []
    with raises("Aborted", "record 77 .*died twice on this record. It was lost."):
        seen.extend(remote)
    assert len(seen) == 77
    ds = infeed.from_arrays({"x": texts}).map(dict).filter(bool)
    with raises("Aborted", r"or one up to the filter at .*\[map, made at"):
        list(Remote(ds, lambda job, _: b"poison" in job))


def test_a_job_is_not_made_again_for_ever():
    remote = Remote(infeed.from_arrays({"x": [1]}).map(dict), lambda _, alone: not alone)
    with raises("Unavailable", "20 workers in a row"):
        list(remote)


def spans(folder):
    (folder / "clip.wav").write_bytes(encode(np.zeros(8000), rate=8000))
    ds = infeed.from_arrays({"clip": [str(folder / "clip.wav")]}).read_file("clip")
    return ds.decode_audio("clip", duration=0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _: infeed.from_arrays({"x": [1]}).batch(1), "No stage .* infeed.Loader gives"),
        (
            lambda _: infeed.from_iterable(lambda: [{"x": 1}]),
            "from_iterable at .* Use from_sequence",
        ),
        (lambda _: augmented(photos(2)).map(dict), "map at .* follows normalize.*processes="),
        (spans, "decode_audio at .* only a part of each file"),
    ],
)
def test_what_stays_at_the_trainer_is_said(make, message, tmp_path):
    ds = make(tmp_path)
    with pytest.warns(UserWarning, match=message):
        assert digest(Remote(ds)) == digest(Loader(ds))
