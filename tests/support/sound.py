"""Makes sound, and runs it through the audio stages."""

import io

import numpy as np
import soundfile
from media import of, only

SOUND = np.sin(np.arange(48_000)[:, None] * [0.03, 0.05]) / 2
SOUND += np.random.default_rng(0).uniform(-0.1, 0.1, SOUND.shape)


def encode(samples, format="WAV", subtype=None, rate=16_000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format, **options)
    return file.getvalue()


def decode(data, **options):
    return only(of(bytes(data)).decode_audio("value", **options))


def log_mel(samples, preset="whisper", rate=16_000, **options):
    return only(of(np.float32(samples)).log_mel("value", preset, rate=rate, **options))
