"""MP3 as people have it: tagged, without a Xing frame, joined and cut."""

import io
import struct

import numpy as np
import pytest
import soundfile
from media import CORPUS, picture
from media import encode as encode_image
from sound import SOUND, decode, encode
from support import raises

MP3 = encode(SOUND, "MP3")
WHOLE = soundfile.read(io.BytesIO(MP3), dtype="float32")[0]
DELAY = 576 + 529  # LAME's, and the decoder's.


def frames_of(data):
    """Cuts MPEG-2 layer 3 at 16 kHz into its frames."""
    kilobits = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160]
    while data:
        size = kilobits[data[2] >> 4] * 9 // 2 + (data[2] >> 1 & 1)
        yield data[:size]
        data = data[size:]


XING, *FRAMES = frames_of(MP3)
BARE = b"".join(FRAMES)


def id3(body, footer=False):
    size = bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0))
    rest = b"\4\0" + (b"\x10" if footer else b"\0") + size
    return b"ID3" + rest + body + (b"3DI" + rest if footer else b"")


def ape(header):
    items = b"\5\0\0\0\0\0\0\0Title\0Hello"
    frame = b"APETAGEX" + struct.pack("<4I8x", 2000, len(items) + 32, 1, 0)
    return (frame if header else b"") + items + frame


ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
COVER = id3(b"APIC" + encode_image(picture(200, 200), "JPEG") + FRAMES[3] * 3)
WRAPPINGS = {
    "cover art": (COVER, ID3V1),
    "two tags, and zeros": (id3(b"x", footer=True) + id3(bytes(300)) + bytes(77), bytes(500)),
    "APE": (b"", ape(header=True) + ID3V1),
    "APE with no header": (b"", ape(header=False) + ID3V1),
    "lyrics": (b"", b"LYRICSBEGININD0000210000021LYRICS200" + ID3V1),
    "ID3 at the end": (b"", id3(b"x", footer=True)),
}


@pytest.mark.parametrize("name", ["common_voice_en_651325.mp3", "test_audio_16000.mp3"])
def test_real_clips(name):
    path = CORPUS.parent / "field" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    expected, rate = soundfile.read(path, always_2d=True)
    whole = decode(path.read_bytes(), rate=rate)
    np.testing.assert_allclose(whole, expected, atol=1e-5)
    assert np.array_equal(decode(path.read_bytes(), offset=1.5), whole[rate * 3 // 2 :])


@pytest.mark.parametrize("rate", [8000, 11_025, 22_050, 32_000, 44_100, 48_000])
@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_the_encoders_delay_and_padding_are_left_out(rate, mode):
    sound = SOUND[:30_001, : 1 + rate % 2]
    data = encode(sound, "MP3", rate=rate, bitrate_mode=mode, compression_level=0.5)
    whole = decode(data, rate=rate)
    np.testing.assert_allclose(
        whole, soundfile.read(io.BytesIO(data), always_2d=True)[0], atol=1e-5
    )
    assert whole.shape == sound.shape
    for first in range(1, 30_000, 2999):
        assert np.array_equal(decode(data, offset=first / rate), whole[first:])


def test_a_span_at_the_lowest_bit_rate_finds_its_data_in_earlier_frames():
    sound = SOUND[:, 0] * (np.arange(48_000) % 9000 > 7000)
    data = encode(sound, "MP3", rate=24_000, bitrate_mode="CONSTANT", compression_level=0.99)
    whole = decode(data)
    for first in range(0, 48_000, 1100):
        span = decode(data, offset=first / 24_000, duration=0.05)
        assert np.array_equal(span, whole[first : first + 1200])


def test_a_variable_bit_rate_with_no_xing_frame_is_read_to_its_end():
    assert len({len(frame) for frame in FRAMES}) > 1
    samples = decode(BARE)
    assert len(samples) == 576 * len(FRAMES)
    np.testing.assert_allclose(samples[DELAY : DELAY + len(WHOLE)], WHOLE, atol=1e-5)


@pytest.mark.parametrize("data", [MP3, BARE], ids=["xing", "bare"])
@pytest.mark.parametrize(("before", "after"), WRAPPINGS.values(), ids=WRAPPINGS)
def test_tags_change_nothing(data, before, after):
    assert np.array_equal(decode(before + data + after), decode(data))


def test_in_a_wav_file():
    header = struct.pack("<HHIIHHH12x", 0x55, 2, 16_000, 4000, 1, 0, 12)
    body = b"WAVEfmt " + struct.pack("<I", len(header)) + header
    body += b"data" + struct.pack("<I", len(BARE)) + BARE
    assert np.array_equal(decode(b"RIFF" + struct.pack("<I", len(body)) + body), decode(BARE))


def test_joined_files_lose_nothing():
    samples = decode(MP3 + ID3V1 + COVER + MP3)
    second = 576 * (len(FRAMES) + 1)
    for first in 0, second:
        np.testing.assert_allclose(samples[first : first + len(WHOLE)], WHOLE, atol=1e-5)
    with raises("DataLoss", "rate, channels or layer change"):
        decode(MP3 + encode(SOUND, "MP3", rate=8000))


def test_damage_is_an_error_and_nothing_is_printed(capfd):
    with raises("DataLoss", f"cut short: it has 20 of its {len(FRAMES)} MPEG frames"):
        decode(XING + b"".join(FRAMES[:20]))
    with raises("DataLoss", "cut short: its last frame has"):
        decode(BARE[:-1])
    with raises("DataLoss", "no frame follows its ID3 tag"):
        decode(COVER[:-5])
    for gap in b"junk", bytes(len(FRAMES[9])):
        with raises("DataLoss", "damaged, after 9 good MPEG frames"):
            decode(b"".join([*FRAMES[:9], gap, *FRAMES[10:]]))
    # It has no checksum, so this passes. mpg123 would complain of it.
    decode(b"".join([*FRAMES[:9], FRAMES[9][:4].ljust(len(FRAMES[9]), b"\xfe"), *FRAMES[10:]]))
    assert capfd.readouterr() == ("", "")


def test_max_samples():
    with raises("InvalidArgument", "limit of 95999 samples"):
        decode(MP3, max_samples=SOUND.size - 1)
