"""Our FLAC decoder gives libFLAC's samples."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from media import CORPUS, corpus
from sound import SOUND, decode, encode
from support import raises


def varied(channels):
    """Parts that an encoder stores in each of its ways."""
    random = np.random.default_rng(channels)
    tones = (
        np.sin(np.arange(9000)[:, None] * random.uniform(0.01, 0.9, 6)).sum(1, keepdims=True) / 7
    )
    noise = random.uniform(-1, 1, (9000, channels))
    clicks = (np.arange(9000)[:, None] % 997 == 0) * noise
    ramp = np.linspace(-1, 0.99, 9000)[:, None] + 0 * noise
    apart = [tones + noise * scale for scale in (0, 1e-3, 0.1, np.arange(channels) % 2 * 0.01)]
    steps = np.round(apart[1] * 32) / 32
    return np.concatenate([*apart, noise * 0.999, 0 * noise + 0.25, clicks, ramp, steps])[:-7]


def check(data):
    expected, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    assert np.array_equal(decode(data), expected)
    for first in range(1, len(expected), len(expected) // 5 + 1):
        span = decode(data, offset=first / rate, duration=5000 / rate)
        assert np.array_equal(span, expected[first : first + 5000])


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize(("channels", "rate"), [(1, 11_025), (2, 44_100), (3, 7000), (8, 100_010)])
def test_every_kind_of_frame(subtype, channels, rate):
    for level in (0.0, 0.6, 1.0) if channels < 3 else (0.6,):
        check(encode(varied(channels), "FLAC", subtype, rate, compression_level=level))


@pytest.mark.parametrize("file", corpus("flac"))
def test_the_working_groups_files(file):
    check((CORPUS / file["path"]).read_bytes())


def test_without_simd():
    program = "from test_flac import *; check(encode(varied(2), 'FLAC'))"
    env = os.environ | {"INFEED_SIMD": "portable", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], env=env, check=True)


@pytest.mark.parametrize("frames", [1, 15, 17, 4096, 4097, 8 * 4096 + 20])
def test_short_last_frames(frames):
    check(encode(SOUND[:frames, 0], "FLAC"))


FLAC = encode(SOUND, "FLAC")
STARTS = [at for at in range(len(FLAC)) if FLAC.startswith(b"\xff\xf8\xc5", at)]


def test_a_header_whose_block_sizes_differ():
    assert np.array_equal(decode(FLAC[:8] + b"\0\x10" + FLAC[10:], offset=1), decode(FLAC)[16_000:])


def test_a_part_of_a_stream_and_a_lost_frame():
    header = FLAC[:22] + bytes(4) + FLAC[26 : STARTS[0]]  # It has no length.
    tag = b"TAG" + bytes(125)
    assert np.array_equal(decode(header + FLAC[STARTS[2] :] + tag), decode(FLAC)[8192:])
    with raises("DataLoss", "damaged, at 0.512 s"):
        decode(header + FLAC[STARTS[0] : STARTS[2]] + FLAC[STARTS[3] :])
