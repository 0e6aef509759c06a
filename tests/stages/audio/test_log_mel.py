"""tests/integrations/test_speech.py compares the presets with their originals."""

import pickle

import numpy as np
import pytest
from media import of, only
from sound import SOUND, encode, log_mel
from support import raises

import infeed

CLIP = np.float32(SOUND[:8050, 0])


def by_definition(samples, n_fft, win_length, hop_length, center, power, bands=20, rate=22_050):
    if center:
        samples = np.pad(samples, n_fft // 2, "reflect")
    left = (n_fft - win_length) // 2
    window = np.pad(np.hanning(win_length + 1)[:-1], (left, n_fft - win_length - left))
    frames = np.lib.stride_tricks.sliding_window_view(samples, n_fft)[::hop_length]
    corners = 700 * ((1 + rate / 1400) ** np.linspace(0, 1, bands + 2) - 1)
    hertz = np.fft.rfftfreq(n_fft, 1 / rate)
    bank = np.array([np.interp(hertz, corners[i : i + 3], [0, 1, 0]) for i in range(bands)])
    return np.log(np.maximum(np.abs(np.fft.rfft(frames * window)) ** power @ bank.T, 1e-10))


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(
    ("n_fft", "win_length", "hop_length", "power"),
    [
        (400, 400, 160, 2),
        (1024, 801, 256, 1),
        (441, 441, 500, 2),
        (1102, 550, 99, 2),
        (96, 7, 50, 2),
    ],
)
def test_parameters(n_fft, win_length, hop_length, power, center):
    sizes = {"n_fft": n_fft, "win_length": win_length, "hop_length": hop_length}
    for clip in CLIP, CLIP[:n_fft], *([CLIP[:30]] if center else []):
        ours = log_mel(clip, "plain", 22_050, bands=20, center=center, power=power, **sizes)
        expected = by_definition(clip, center=center, power=power, **sizes)
        np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("preset", "frames"), [("whisper", [0, 0, 1, 2, 50]), ("kaldi", [0, 0, 0, 1, 48])]
)
def test_nothing_is_padded_or_cut(preset, frames):
    shapes = [log_mel(CLIP[:count], preset).shape for count in (0, 159, 160, 400, 8050)]
    assert shapes == [(count, 80) for count in frames]
    assert log_mel(np.zeros(16_000 * 31), bands=128).shape == (3100, 128)


@pytest.mark.parametrize("count", [0, 1, 3000, 7790, 7990, 8000])
def test_pad_to_adds_silence_to_the_samples(count):
    expected = log_mel(np.pad(CLIP[:count], (0, 8000 - count)))
    assert np.array_equal(log_mel(CLIP[:count], pad_to=50), expected)
    assert np.array_equal(log_mel(CLIP[:count], pad_to=50, transpose=True), expected.T)


def clips(**options):
    files = of(encode(CLIP), encode(CLIP[:1600]))
    return files.decode_audio("value", resample=16_000, mono=True).log_mel("value", **options)


def test_a_clip_that_is_too_long_is_an_error_unless_it_may_be_cut():
    with raises("InvalidArgument", "record 0.*50 frames, but pad_to is 20.*too_long='truncate'"):
        list(clips(pad_to=20))
    ds = clips(pad_to=20, too_long="truncate", transpose=True, length="frames", to="mel")
    assert ds.fields["mel"] == ("float32", (80, 20))
    (batch,) = ds.batch(2)
    assert batch["frames"].tolist() == [20, 10]
    assert np.array_equal(batch["mel"][0], log_mel(batch["value"][0, :3200]).T)


def test_whispers_features_are_not_padded_with_zeros_by_default():
    shapes = {"value": [3000, 80]}
    for options in {}, {"shapes": shapes}, {"shapes": shapes, "lengths": {"value": "n"}}:
        with raises("InvalidArgument", "pad_to=3000 and transpose=True"):
            clips().batch(2, **options)
    with raises("InvalidArgument", "'mel' has Whisper's features"):
        list(clips().spec_augment("value").rename({"value": "mel"}).map(dict).batch(2))
    for options in {"lengths": {"value": "n"}}, {"pad": {"value": 0}}, {"pad": -1.5}:
        assert only(clips().batch(2, **options)).shape == (2, 50, 80)
    assert only(clips(preset="kaldi").batch(2)).shape == (2, 48, 80)
    assert only(clips(pad_to=60).map(dict).batch(2)).shape == (2, 60, 80)


def test_the_rate_travels_with_the_field():
    files = of(encode(CLIP, rate=8000))
    low = files.decode_audio("value", 8000, mono=True).rename({"value": "a"}).shuffle(2)
    with raises("InvalidArgument", "'a' have a rate of 8000 Hz.*resample=16000"):
        low.log_mel("a")
    with raises("InvalidArgument", "resample=16000, or give rate=8000 here"):
        low.log_mel("a", "kaldi")
    with raises("InvalidArgument", "Whisper's features are of audio at 16000 Hz"):
        low.log_mel("a", rate=8000)
    assert only(low.log_mel("a", "kaldi", rate=8000), "a").shape == (99, 80)
    assert np.array_equal(
        only(low.log_mel("a", "plain"), "a"), log_mel(only(low, "a"), "plain", 8000)
    )

    right = files.decode_audio("value", resample=16_000, mono=True)
    loose = files.decode_audio("value", "any", mono=True)
    for unsure in files.decode_audio("value"), loose, infeed.concatenate([right, loose]):
        with raises("InvalidArgument", "may have any sample rate.*resample=16000"):
            unsure.log_mel("value")
    for unknown in right.map(dict), of(CLIP):
        with raises("InvalidArgument", "rate of 'value' is not known.*rate=16000"):
            unknown.log_mel("value")
    assert only(infeed.mix([right, right], [1, 1]).log_mel("value").take(1)).shape == (100, 80)


def test_several_channels_are_refused():
    stereo = of(encode(SOUND))
    with raises("InvalidArgument", "one channel.*mono=True"):
        stereo.decode_audio("value", 16_000, channels=2).log_mel("value")
    with raises("FailedPrecondition", "has 2 channels.*mono=True"):
        list(stereo.decode_audio("value", 16_000).log_mel("value").skip_errors(9))
    assert np.array_equal(log_mel(CLIP[:, None]), log_mel(CLIP))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_samples_that_are_no_sound(bad):
    with raises("InvalidArgument", "NaN, infinite or huge"):
        log_mel(np.where(np.arange(len(CLIP)) == 7000, bad, CLIP))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": 0}, "bands is 0"),
        ({"n_fft": 1103}, "prime factor 1103"),
        ({"n_fft": 256, "win_length": 400}, "win_length is 400"),
        ({"hop_length": 0}, "hop_length is 0"),
        ({"f_max": 8001}, "f_max is 8001"),
        ({"f_min": np.nan}, "f_min is nan"),
        ({"floor": 0}, "floor is 0"),
        ({"pad_to": 0}, "pad_to is 0"),
        ({"too_long": "truncate"}, "needs pad_to"),
        ({"preset": "wav2vec"}, "preset"),
    ],
)
def test_wrong_options(options, message):
    with raises("InvalidArgument", message):
        clips(**options)


def test_wrong_places():
    with raises("InvalidArgument", "decode_audio gives that"):
        of(b"").log_mel("value")
    with raises("InvalidArgument", "before batching"):
        of(CLIP).batch(1).log_mel("value", rate=16_000)
    with raises("InvalidArgument", "before batching"):
        clips(pad_to=50).batch(1).spec_augment("value")
    with raises("InvalidArgument", "holds samples"):
        of(b"").decode_audio("value").spec_augment("value")


FEATURES = np.arange(1, 60 * 21 + 1, dtype="float32").reshape(60, 21)


def masked(count, *arguments, **options):
    ds = of(*[FEATURES] * count).spec_augment("value", *arguments, axis=0, **options)
    return only(ds.batch(count))


@pytest.mark.parametrize(("axis", "p", "most"), [(0, 1, 10), (1, 1, 10), (0, 0.1, 6), (1, 0.2, 4)])
def test_masks_are_drawn_as_torchaudio_draws_them(axis, p, most):
    result = masked(2000, 1 - axis, 10, axis, 10, p=p, zero_masking=True)
    covered = (result == 0).all(2 - axis)
    assert np.array_equal(result, FEATURES * ~np.expand_dims(covered, 2 - axis))
    assert np.bincount(covered.sum(1)) / 2000 == pytest.approx([1 / most] * most, abs=0.03)

    size, random = FEATURES.shape[axis], np.random.default_rng(0)
    width = random.random((20_000, 1)) * most
    begin = np.floor(random.random((20_000, 1)) * (size - width))
    expected = (np.arange(size) >= begin) & (np.arange(size) < begin + np.floor(width))
    assert covered.mean(0) == pytest.approx(expected.mean(0), abs=0.03)


def test_masks_have_the_mean_and_follow_the_seed():
    result = masked(9)
    assert set(result[result != FEATURES]) == {FEATURES.mean()}
    assert np.array_equal(result, masked(9))
    assert not np.array_equal(result, masked(9, seed=1))


def test_masks_follow_the_layout_and_leave_padding_alone():
    def augment(**options):
        ds = clips(pad_to=70, length="n", **options)
        (batch,) = ds.spec_augment("value", length="n", to="masked", zero_masking=True).batch(2)
        return batch

    batch = augment()
    assert np.array_equal(batch["masked"], augment(transpose=True)["masked"].transpose(0, 2, 1))
    for before, after, n in zip(batch["value"], batch["masked"], batch["n"], strict=True):
        assert np.array_equal(before[n:], after[n:])
        assert not np.array_equal(before[:n], after[:n])


def test_a_recipe_resumes_and_pickles(tmp_path):
    for n in range(12):
        (tmp_path / f"{n}.flac").write_bytes(encode(SOUND[: 4000 + 99 * n], "FLAC", rate=22_050))

    def recipe(**options):
        ds = infeed.read_files(tmp_path).select("value").shuffle(5)
        ds = ds.decode_audio("value", resample=16_000, mono=True, offset=0.01)
        return ds.log_mel("value", "kaldi", **options).spec_augment("value").batch(2)

    loader = infeed.Loader(recipe(), threads=1)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), [batch["value"].tobytes() for batch in batches]
    resumed = infeed.Loader(pickle.loads(pickle.dumps(recipe())), threads=3)
    resumed.load_state_dict(state)
    assert [batch["value"].tobytes() for batch in resumed] == rest
    with raises("FailedPrecondition", "center=true"):
        infeed.Loader(recipe(center=True)).load_state_dict(state)
