import math
import struct

import numpy as np
import pytest
import soundfile
from media import of, only
from sound import SOUND, decode, encode
from support import raises

import infeed

PAIRS = [
    (48_000, 16_000),
    (44_100, 16_000),
    (22_050, 16_000),
    (8000, 16_000),
    (16_000, 44_100),
    (11_025, 48_000),
    (44_101, 16_000),  # These repeat too seldom for a table of every phase.
    (16_001, 16_000),
    (8000, 22_051),
    (192_000, 997),
]


def errors_of_tones(source, target, shares, keep):
    """The peak error in dB for tones at those shares of the lower rate's Nyquist frequency."""
    hertz = np.asarray(shares) * min(source, target) / 2
    frames = 700 * source // min(source, target)

    def tones(count, rate):
        return np.cos(2 * np.pi * hertz * np.arange(count)[:, None] / rate)

    result = decode(encode(tones(frames, source), "WAV", "FLOAT", source), resample=target)
    assert result.shape == (math.ceil(frames * target / source), len(hertz))
    error = result - keep * tones(len(result), target)
    return 20 * np.log10(np.abs(error[len(error) // 5 : -len(error) // 5]).max(0))


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_tones_keep_their_level_and_phase_and_gain_no_images(source, target):
    assert errors_of_tones(source, target, np.linspace(0, 0.9, 19), keep=1).max() < -90


@pytest.mark.parametrize(("source", "target"), [pair for pair in PAIRS if pair[0] > pair[1]])
def test_aliases_are_down_by_90_db(source, target):
    near = np.linspace(1, min(1.03, source / target), 16)
    shares = [*near, *np.linspace(near[-1], source / target, 16)]
    assert errors_of_tones(source, target, shares, keep=0).max() < -90


def test_clips_of_any_rate_and_length_become_alike():
    rates = [16_000, *range(7001, 7015), 48_000, 8000]
    for frames in 0, 1, 500:
        clips = of(*(encode(SOUND[:frames], rate=rate) for rate in rates))
        loader = infeed.Loader(clips.decode_audio("value", resample=16_000, mono=True), threads=1)
        assert [len(r["value"]) for r in loader] == [math.ceil(frames * 16_000 / r) for r in rates]
    assert np.array_equal(decode(encode(SOUND), resample=16_000), decode(encode(SOUND)))


def test_limits_of_resampling():
    with raises("InvalidArgument", "limit of 100000 samples"):
        decode(encode(SOUND), resample=32_000, max_samples=100_000)
    with raises("InvalidArgument", "rate of 3 Hz, which is not within a factor of 4096"):
        decode(encode(SOUND, rate=3), resample=16_000)
    with raises("InvalidArgument", "resample is 0"):
        of(b"").decode_audio("value", resample=0)


def piped_flac():
    data = bytearray(encode(SOUND, "FLAC"))
    struct.pack_into(">I", data, 22, 0)
    return bytes(data)


LONG = np.tile(SOUND, (3, 1))
FILES = {
    "wav": encode(SOUND),
    "flac": encode(SOUND, "FLAC"),
    "piped": piped_flac(),
    "mp3": encode(SOUND, "MP3"),
    "vorbis": encode(LONG, "OGG"),
}


def spans(data, **columns):
    count = len(next(iter(columns.values())))
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    return infeed.from_arrays({"value": [data] * count} | arrays)


@pytest.mark.parametrize("rate", [None, 44_100, 8001])
@pytest.mark.parametrize("data", FILES.values(), ids=FILES)
def test_a_span_is_a_slice_of_the_whole(data, rate):
    whole = decode(data, resample=rate)
    per_second = rate or 16_000
    offsets = np.linspace(0, len(whole) / per_second - 0.01, 23)
    ds = spans(data, start=offsets, seconds=np.full(23, 0.3))
    ds = ds.decode_audio("value", resample=rate, offset="start", duration="seconds")
    for record, offset in zip(infeed.Loader(ds), offsets, strict=True):
        expected = whole[round(offset * per_second) :][: round(0.3 * per_second)]
        assert np.array_equal(record["value"], expected), offset


def test_a_span_of_opus_is_close_to_the_slice():
    data = encode(LONG, "OGG", "OPUS")
    whole = decode(data)
    for offset in 1, 3, 5, 8:
        span = decode(data, offset=offset, duration=1)
        np.testing.assert_allclose(span, whole[offset * 16_000 :][:16_000], atol=1e-6)


def test_only_the_span_is_decoded():
    data = bytearray(FILES["flac"])
    data[len(data) // 10] ^= 1
    with raises("DataLoss", "FLAC"):
        decode(data)
    span = decode(data, offset=2, end=2.5, max_samples=16_000)
    assert np.array_equal(span, decode(FILES["flac"])[32_000:40_000])


@pytest.mark.parametrize("rate", [16_000, 8000])
@pytest.mark.parametrize("kind", ["wav", "piped"])
def test_spans_at_the_end_of_a_file(kind, rate):
    def seconds(ds, **span):
        ds = ds.decode_audio("value", resample=rate, **span)
        return [len(record["value"]) / rate for record in infeed.Loader(ds)]

    data = FILES[kind]
    ends = spans(data, a=[1, 1, 1, np.nan], b=np.float32([3.4, -1, np.nan, 2]))
    assert seconds(ends, offset="a", end="b") == [2, 2, 2, 2]
    assert seconds(spans(data, a=[0, 2]), offset="a", duration=30) == [3, 1]
    with raises("InvalidArgument", r"record 1.*span ends at 3.600 s, but the audio ends at 3.000"):
        seconds(spans(data, b=[1, 2.6]), offset=1, duration="b")
    for offset in 3, 1e300:
        with raises("InvalidArgument", "span begins at .* but the audio ends at 3.000 s"):
            seconds(of(data), offset=offset)
    with raises("InvalidArgument", "end is 1, but must be more than 2"):
        seconds(spans(data, a=[2], b=[1]), offset="a", end="b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": -1}, "offset is -1"),
        ({"duration": 0}, "duration is 0"),
        ({"duration": 1, "end": 2}, "not both"),
        ({"offset": "start"}, "'start'"),
        ({"offset": "value"}, "must be one number"),
    ],
)
def test_wrong_spans(options, message):
    with raises("InvalidArgument", message):
        of(b"").decode_audio("value", **options)


def long_recording(path, kind, subtype=None, seconds=200):
    """Noise, so that every format takes megabytes."""
    noise = np.random.default_rng(0).integers(-9000, 9000, (seconds * 16_000, 1), np.int16)
    soundfile.write(path, noise, 16_000, subtype, format=kind)
    return path


@pytest.mark.parametrize("kind", ["WAV", "RF64", "FLAC", "NIST", "AIFF"])
@pytest.mark.parametrize("options", [{"resample": 8000, "mono": True}, {}])
def test_a_manifests_spans_read_only_their_part_of_a_long_file(tmp_path, kind, options):
    long = long_recording(tmp_path / "long", kind)
    short = long_recording(tmp_path / "short", kind, seconds=2)
    paths = [long, short, long, tmp_path / "missing", long, long] * 2
    starts = [0, 1, 120.5, 0, 199.5, 300, 7, 0, 33, 0, 60, 180]
    rows = infeed.from_arrays({"x": list(map(str, paths)), "start": np.float64(starts)}).read_file(
        "x"
    )

    def spans(ds):
        ds = ds.decode_audio("x", offset="start", duration=0.5, **options)
        loader = infeed.Loader(ds.skip_errors(3))
        return [record["x"].tobytes() for record in loader], loader.stats().bytes_read

    (lazy, few), (whole, many) = spans(rows), spans(rows.select("x", "start"))
    assert len(lazy) == 9
    assert lazy == whole
    assert many > 8 * long.stat().st_size
    # Without the options, the first file is read whole to learn its rate.
    assert few < (1 if options else 2) * long.stat().st_size or kind == "AIFF"


def test_a_long_flac_file_with_much_metadata_or_damage(tmp_path):
    data = long_recording(tmp_path / "plain", "FLAC", seconds=60).read_bytes()
    padding = b"\1" + (300_000).to_bytes(3) + bytes(300_000)
    (tmp_path / "padded").write_bytes(data[:42] + padding + data[42:])
    (tmp_path / "cut").write_bytes(data[: len(data) * 3 // 4])

    def span(name):
        ds = infeed.from_arrays({"value": [name]}).read_file("value", root=tmp_path)
        return only(ds.decode_audio("value", 16_000, mono=True, offset=50, duration=1))

    assert np.array_equal(span("padded"), span("plain"))
    with raises("DataLoss", "record 0.*cut short"):
        span("cut")


def test_a_manifest_may_give_a_span_on_only_some_lines(tmp_path):
    long_recording(tmp_path / "a", "WAV", seconds=2)
    times = ['"offset": 1.5, "duration": 0.25', '"duration": 1', '"offset": 1', '"offset": "x"']
    (tmp_path / "all.jsonl").write_text("".join(f'{{"x": "a", {each}}}\n' for each in times))
    ds = infeed.read_jsonl(tmp_path / "all.jsonl").read_file("x", root=tmp_path)
    clips = iter(ds.decode_audio("x", offset="offset", duration="duration"))
    assert [len(next(clips)["x"]) for _ in range(3)] == [4000, 16_000, 16_000]
    with raises("InvalidArgument", "record 3.*must be a number of seconds"):
        next(clips)
