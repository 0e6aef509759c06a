import io
import struct

import numpy as np
import pytest
import soundfile
from media import CORPUS, corpus, of, only
from support import raises

import infeed

SOUND = np.sin(np.arange(48_000)[:, None] * [0.03, 0.05]) / 2
SOUND += np.random.default_rng(0).uniform(-0.1, 0.1, SOUND.shape)


def encode(samples, format, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, 16_000, subtype, format=format)
    return file.getvalue()


KINDS = {
    "wav": encode(SOUND, "WAV"),
    "float": encode(SOUND, "WAV", "FLOAT"),
    "rf64": encode(SOUND, "RF64"),
    "flac": encode(SOUND, "FLAC"),
    "vorbis": encode(SOUND, "OGG", "VORBIS"),
    "opus": encode(SOUND, "OGG", "OPUS"),
}
every_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)


def decode(data, **options):
    return only(of(bytes(data)).decode_audio("value", **options))


def with_flac_length(frames):
    data = bytearray(KINDS["flac"])
    struct.pack_into(">I", data, 22, frames)
    return data


@pytest.mark.parametrize("file", corpus("wav", "flac"))
def test_corpus(file):
    expected = file["expected"]
    samples = only(infeed.read_files(CORPUS / file["path"]).decode_audio("value", expected["rate"]))
    assert samples.dtype == np.float32
    assert samples.shape == (expected["frames"], expected["channels"])
    # The manifest's sums are of float64 samples.
    rounding = expected["abs_sum"] * 2**-24
    assert np.abs(samples).sum(dtype=float) == pytest.approx(expected["abs_sum"], abs=rounding)
    assert samples.sum(0, float).tolist() == pytest.approx(expected["channel_sums"], abs=rounding)


@every_kind
def test_samples(data):
    expected, _ = soundfile.read(io.BytesIO(data))
    np.testing.assert_allclose(decode(data, rate=16_000, channels=2), expected, atol=1e-4)


def test_silence_that_compresses_well_and_no_sound_at_all():
    assert np.array_equal(decode(encode(np.zeros(300_000), "FLAC")), np.zeros((300_000, 1)))
    assert decode(encode(np.zeros(0), "WAV")).shape == (0, 1)


def test_files_written_to_a_pipe_or_tagged():
    wav = bytearray(KINDS["wav"])
    wav[4:8] = wav[40:44] = b"\xff" * 4
    assert np.array_equal(decode(wav), decode(KINDS["wav"]))
    assert np.array_equal(decode(with_flac_length(0)), decode(KINDS["flac"]))
    tag = b"ID3\4\0\0\0\0\1\2" + bytes(130)
    assert np.array_equal(decode(tag + KINDS["flac"]), decode(KINDS["flac"]))


@every_kind
def test_a_cut_file_is_an_error(data):
    ends = {*range(0, 100, 7), *range(100, len(data), len(data) // 20), len(data) - 1}
    ends |= {data.rfind(b"OggS")} - {-1}
    loader = infeed.Loader(of(*(data[:end] for end in ends)).decode_audio("value").skip_errors(99))
    assert list(loader) == []
    assert len(loader.skipped()) == len(ends)


@pytest.mark.parametrize("kind", ["flac", "vorbis", "opus"])
def test_a_flipped_byte_is_found_where_there_are_checksums(kind):
    for share in (0.4, 0.6, 0.8, 0.99):
        data = bytearray(KINDS[kind])
        data[int(len(data) * share)] ^= 0x10
        with raises("DataLoss", "audio"):
            decode(data)


def test_nothing_is_left_out_in_silence():
    with raises("InvalidArgument", "several streams"):
        decode(KINDS["vorbis"] * 2)
    unfinished = bytearray(KINDS["wav"])
    struct.pack_into("<I", unfinished, 4, 36)
    struct.pack_into("<I", unfinished, 40, 0)
    with raises("DataLoss", "never finished"):
        decode(unfinished)


def test_another_rate_channel_count_or_format():
    with raises("InvalidArgument", "rate of 16000 Hz, but rate is 8000"):
        decode(KINDS["wav"], rate=8000)
    with raises("InvalidArgument", "channels is 2, but channels is 1"):
        decode(KINDS["wav"], channels=1)
    with raises("InvalidArgument", "not WAV, FLAC or Ogg audio, but looks like MP3"):
        decode(b"ID3\4\0\0\0\0\0\0\xff\xfb\x90\0")
    with raises("InvalidArgument", "rate is 0"):
        of(b"").decode_audio("value", 0)


@pytest.mark.parametrize("data", [KINDS["wav"], bytes(with_flac_length(0))], ids=["wav", "piped"])
def test_max_samples(data):
    assert decode(data, max_samples=SOUND.size).shape == SOUND.shape
    with raises("InvalidArgument", "limit of 95999 samples.*max_samples"):
        decode(data, max_samples=SOUND.size - 1)


def test_a_length_that_lies_is_not_allocated():
    data = with_flac_length(2**32 - 1)
    data[21] |= 0x0F  # 550 GB of floats.
    with raises("DataLoss", "only 48000 of its 68719476735 frames"):
        decode(data, max_samples=2**62)


def test_batches():
    clips = [encode(SOUND[:frames, :1], "WAV") for frames in (5, 9)]
    ds = of(*clips).decode_audio("value", channels=1)
    assert ds.fields == {"value": ("float32", (-1, 1))}
    (batch,) = ds.batch(2, lengths={"value": "frames"})
    assert (batch["value"].shape, batch["frames"].tolist()) == ((2, 9, 1), [5, 9])
