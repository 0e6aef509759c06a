import io
import struct

import numpy as np
import pytest
import soundfile
from media import CORPUS, corpus, of, only
from sound import SOUND, decode, encode
from support import raises

import infeed

KINDS = {
    "wav": encode(SOUND, "WAV"),
    "float": encode(SOUND, "WAV", "FLOAT"),
    "rf64": encode(SOUND, "RF64"),
    "flac": encode(SOUND, "FLAC"),
    "vorbis": encode(SOUND, "OGG", "VORBIS"),
    "opus": encode(SOUND, "OGG", "OPUS"),
    "mp3": encode(SOUND, "MP3"),
    "aiff": encode(SOUND, "AIFF"),
    "aifc": encode(SOUND, "AIFF", "FLOAT"),
    "caf": encode(SOUND, "CAF"),
    "alac": encode(SOUND, "CAF", "ALAC_16"),
    "w64": encode(SOUND, "W64"),
    "au": encode(SOUND, "AU"),
    "sphere": encode(SOUND, "NIST"),
    "sphere-ulaw": encode(SOUND, "NIST", "ULAW"),
}
every_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)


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


@pytest.mark.parametrize("format", sorted(set(soundfile.available_formats()) - {"RAW", "SD2"}))
def test_every_format_and_encoding_of_libsndfile(format):
    tried = 0
    for subtype in soundfile.available_subtypes(format):
        try:
            data = encode(SOUND[:6000, 0], format, subtype, rate=8000)
            with soundfile.SoundFile(io.BytesIO(data)) as file:
                expected, rate = file.read(file.frames), file.samplerate
        except soundfile.LibsndfileError:
            continue  # It lists some that it cannot write.
        whole = decode(data)
        np.testing.assert_allclose(whole[:, 0], expected, atol=1e-4, err_msg=subtype)
        for first in 1, 4096, 5001:
            span = decode(data, offset=first / rate, duration=900 / rate)
            assert np.array_equal(span, whole[first : first + 900]), (subtype, first)
        tried += 1
    assert tried > 0


def test_compressed_sphere_says_what_to_do():
    data = KINDS["sphere"].replace(b"-s3 pcm", b"-s26 pcm,embedded-shorten-v2.00")
    with raises("InvalidArgument", "shorten.*sph2pipe"):
        decode(data)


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
    ends = {*range(0, 100, 7), *range(100, len(data), len(data) // 20)}
    ends.add(len(data) - (2 if b"alac" in data[:40] else 1))  # It ends with a byte of padding.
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
    with raises("InvalidArgument", "not WAV, FLAC, MP3, Ogg or the like, but looks like M4A"):
        decode(b"\0\0\0\x20ftypM4A \0\0\0\0")
    with raises("InvalidArgument", "looks like AAC"):
        decode(b"ID3\4\0\0\0\0\0\0\xff\xf1\x50\x80\0\0")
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


def test_mono_is_the_mean_of_any_number_of_channels():
    sounds = [np.tile(SOUND[:99], 3)[:, :channels] for channels in (1, 2, 5)]
    ds = of(*(encode(sound, "WAV", "FLOAT") for sound in sounds)).decode_audio("value", mono=True)
    assert ds.fields == {"value": ("float32", (-1,))}
    for record, sound in zip(infeed.Loader(ds), sounds, strict=True):
        np.testing.assert_allclose(record["value"], sound.mean(1), atol=1e-7)


def test_several_views_of_one_file():
    ds = of(KINDS["flac"]).decode_audio("value", to="low", resample=8000, mono=True)
    (record,) = infeed.Loader(ds.decode_audio("value", to="all"))
    assert record["value"] == KINDS["flac"]
    assert (record["low"].shape, record["all"].shape) == ((24_000,), (48_000, 2))
    with raises("InvalidArgument", "'low'"):
        ds.decode_audio("value", to="low")


@pytest.mark.parametrize("kind", ["mp3", "aiff", "caf", "w64", "au", "sphere"])
def test_other_readers_say_what_the_file_is(kind, tmp_path):
    (tmp_path / "clip").write_bytes(KINDS[kind])
    with raises("DataLoss", "audio.*read_files and decode_audio"):
        list(infeed.read_lines(tmp_path / "clip"))


def test_no_samples_are_passed_over_in_silence():
    flac, wav = encode(SOUND, "FLAC"), bytearray(encode(SOUND))
    with raises("InvalidArgument", "several files joined"):
        decode(flac + flac)
    at = wav.index(b"data") + 4
    wav[at : at + 4] = bytes(4)
    with raises("DataLoss", "never finished"):
        decode(wav)


@pytest.mark.parametrize("stage", ["decode_audio", "decode_image"])
def test_paths_are_not_taken_for_contents(stage):
    with raises("InvalidArgument", "put read_file before this"):
        getattr(infeed.from_arrays({"x": ["a.wav"]}), stage)("x")
