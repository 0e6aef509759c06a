"""log_mel's presets are their originals, and Whisper hears the same words in ours."""

import json
import re
import runpy
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
import transformers
from media import CORPUS
from sound import decode, log_mel
from spoken import CLIPS, speak, write_manifest

import infeed

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "speech.py"


@pytest.fixture(
    scope="module",
    params=[
        "espeak",
        "noise",
        "field/common_voice_en_651325.mp3",
        "corpus/wav/lhotse-LJ002-0020.wav",
    ],
)
def clip(request):
    """At 16 kHz, and rounded to 16 bits as a file's samples are."""
    if request.param == "espeak":
        samples = speak(CLIPS[0][3], 16_000)
    elif request.param == "noise":
        samples = np.random.default_rng(0).normal(0, 0.1, 20_011)
    elif (path := CORPUS.parent / request.param).exists():
        samples = decode(path.read_bytes(), resample=16_000, mono=True)
    else:
        pytest.skip(f"{path} is absent")
    return np.float32(np.round(samples * 32_768) / 32_768)


@pytest.mark.parametrize("bands", [80, 128])
def test_whispers_features(clip, bands):
    def theirs(samples, **options):
        extractor = transformers.WhisperFeatureExtractor(bands)
        return extractor(samples, sampling_rate=16_000, **options).input_features[0]

    ours = log_mel(clip, bands=bands)
    np.testing.assert_allclose(ours.T, theirs(clip, padding="longest"), atol=1e-3, rtol=0)
    for samples in clip, np.resize(clip, 31 * 16_000):
        ours = log_mel(samples, bands=bands, pad_to=3000, transpose=True, too_long="truncate")
        np.testing.assert_allclose(ours, theirs(samples), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (16_000, {}),
        (16_000, {"scale": 1, "center": True, "f_max": 7600}),
        (8000, {"bands": 23, "window": "hamming"}),
    ],
)
def test_kaldis_features(clip, rate, options):
    settings = knf.FbankOptions()
    settings.frame_opts.dither = 0
    settings.frame_opts.samp_freq = rate
    settings.frame_opts.snip_edges = not options.get("center")
    settings.frame_opts.window_type = options.get("window", "povey")
    settings.mel_opts.num_bins = options.get("bands", 80)
    settings.mel_opts.high_freq = options.get("f_max", 0)
    fbank = knf.OnlineFbank(settings)
    fbank.accept_waveform(rate, (clip * options.get("scale", 32_768)).tolist())
    fbank.input_finished()
    theirs = [fbank.get_frame(i) for i in range(fbank.num_frames_ready)]
    np.testing.assert_allclose(log_mel(clip, "kaldi", rate, **options), theirs, atol=1e-3, rtol=0)


def test_whisper_transcribes_the_same_words(model_folder, tmp_path):
    folder = model_folder("openai/whisper-tiny", weights=True)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, language="en", task="transcribe")
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    manifest = write_manifest(tmp_path)

    def words(text):
        return re.findall(r"\w+", text.lower())

    def transcribe(features):
        ids = model.generate(features, language="en", task="transcribe", max_new_tokens=16)
        return [words(text) for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]

    def their_samples(line):
        samples, rate = soundfile.read(tmp_path / line["audio_filepath"], always_2d=True)
        span = samples[line.get("offset", 0) * rate :].mean(1)
        return scipy.signal.resample_poly(span, 16_000, rate)

    ds = runpy.run_path(str(EXAMPLE))["read_speech"](manifest, tokenizer, 80, train=False)
    (batch,) = infeed.Loader(ds.batch(3, pad={"labels": -100}), framework="torch")
    lines = [json.loads(line) for line in manifest.read_text().splitlines()]
    theirs = extractor(list(map(their_samples, lines)), sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        heard = transcribe(batch["input_features"])
        assert heard == transcribe(theirs.input_features)
    assert heard == [words(line["text"]) for line in lines]
    for labels, line in zip(batch["labels"], lines, strict=True):
        assert labels[labels != -100].tolist() == tokenizer(line["text"]).input_ids[1:]
