"""A manifest of speech from espeak-ng, in mixed formats, rates and channels."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
import scipy.signal
import soundfile

CLIPS = [
    ("a.wav", 8000, 1, "Good morning, how are you today?"),
    ("b.flac", 48_000, 2, "Thank you very much for your help."),
    ("c.mp3", 44_100, 2, "Please open the window and close the door."),
]


def speak(text, rate):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    wav = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text])
    samples, native = soundfile.read(io.BytesIO(wav))
    return scipy.signal.resample_poly(samples, rate, native) * 0.8


def write_manifest(folder):
    """In the MP3 file, the speech is a span that follows other speech."""
    lines = []
    for name, rate, channels, text in CLIPS:
        samples = speak(text, rate)
        lines.append({"audio_filepath": name, "duration": len(samples) / rate, "text": text})
        if name.endswith("mp3"):
            samples = np.concatenate([np.resize(speak("Not this.", rate), 2 * rate), samples])
            lines[-1]["offset"] = 2
        soundfile.write(folder / name, samples[:, None] * [1, 0.5][:channels], rate)
    (folder / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder / "manifest.jsonl"
