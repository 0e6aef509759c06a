"""The stages that decode audio, and make features of it."""

from typing import Literal, Self

from infeed import _arguments as check
from infeed._error import invalid
from infeed._stages import Stages

_ANY = -1


def _wanted(name: str, value: int | str | None) -> int | None:
    if isinstance(value, str):
        check.choice(name, value, "any")
        return _ANY
    number = check.optional(name, value, check.integer)
    if number == _ANY:
        raise invalid(f"{name} is {number}, but must be at least 1.")
    return number


def _seconds(name: str, value: float | str | None) -> float | str | None:
    return value if isinstance(value, str) else check.optional(name, value, check.number)


def _one_of(name: str, value: str | None, *choices: str) -> str | None:
    return None if value is None else check.choice(name, value, *choices)


class AudioStages(Stages):
    """Methods of `Dataset`."""

    __slots__ = ()

    def decode_audio(
        self,
        field: str,
        rate: int | Literal["any"] | None = None,
        *,
        channels: int | Literal["any"] | None = None,
        resample: int | None = None,
        mono: bool = False,
        offset: float | str | None = None,
        duration: float | str | None = None,
        end: float | str | None = None,
        to: str | None = None,
        max_samples: int = 2**31,
    ) -> Self:
        """Reads a bytes field as audio: float32 from -1 to 1, frames by channels.

        Every encoding of libsndfile's is read. FLAC may have up to 24 bits, Ogg one stream, and
        NIST SPHERE no shorten compression. MP3 and MP2 need a standard bit rate, which may vary
        without a Xing header. Their tags, and the encoder's delay and padding, are left out.

        A span's times are rounded to the nearest frame of the result. One that starts beyond the
        file or is not longer than 0 counts as damage. The decoder seeks, so damage outside the span
        may go unnoticed, and `max_samples` counts only the span. FLAC that was written to a pipe,
        and a few old codecs such as GSM, are decoded from their start.

        A cut file is damage, and so is a FLAC or Ogg file that fails a checksum, or an MP3 with
        anything but tags between its frames. A cut may pass in the rarer formats, and between two
        frames of an MP3 with no Xing header. A WAV written to a pipe is read to its end.

        Args:
            field: WAV, FLAC, MP3, Ogg Vorbis, Opus, AIFF, CAF, or another format of libsndfile's.
            rate: A file with another is an error; "any" lets them differ. Without `resample`, the
                default is the rate of the pass's first clip.
            channels: Likewise, and `mono` lifts the default.
            resample: The rate to convert each clip to, within a factor of 4,096. Rates with almost
                no common factor, such as 44,101 and 16,000, take about six times as long.
            mono: Gives the channels' mean, as [frames].
            offset: Where to begin, in seconds. It may name a field, as may the next two. A missing
                value is 0.
            duration: How much to decode. A constant stops at the file's end. A field's value is an
                error if it ends over half a second beyond that. -1, NaN, null or a missing value
                means all the rest.
            end: In place of `duration`: where to stop.
            to: A new field for the result.
            max_samples: More frames times channels, read or resampled, count as damage.
        """
        return self._then(
            "decode_audio",
            field=check.text("field", field),
            rate=_wanted("rate", rate),
            channels=_wanted("channels", channels),
            resample=check.optional("resample", resample, check.integer),
            mono=check.flag("mono", mono),
            offset=_seconds("offset", offset),
            duration=_seconds("duration", duration),
            end=_seconds("end", end),
            to=check.optional("to", to, check.text),
            max_samples=check.integer("max_samples", max_samples),
        )

    def log_mel(
        self,
        field: str,
        preset: Literal["whisper", "kaldi", "plain"] = "whisper",
        *,
        to: str | None = None,
        rate: int | None = None,
        bands: int | None = None,
        pad_to: int | None = None,
        too_long: Literal["error", "truncate"] = "error",
        transpose: bool = False,
        length: str | None = None,
        n_fft: int | None = None,
        win_length: int | None = None,
        hop_length: int | None = None,
        window: Literal["hann", "hamming", "povey"] | None = None,
        center: bool | None = None,
        f_min: float | None = None,
        f_max: float | None = None,
        mel_scale: Literal["htk", "slaney", "kaldi"] | None = None,
        equal_area: bool | None = None,
        power: int | None = None,
        preemphasis: float | None = None,
        scale: float | None = None,
        floor: float | None = None,
    ) -> Self:
        """Makes one channel of samples into a log-mel spectrogram: float32 [frames, bands].

        A Whisper model takes `log_mel(field, pad_to=3000, transpose=True)`. A batch refuses to
        pad Whisper's features with its default of 0. For a model that masks its padding, give the
        batch `lengths` or `masks` with no `shapes`, or name the field's value in `pad`.

        A parameter that is left out is the preset's. All presets have `power` 2, and `f_max` at
        half the rate.

                         "whisper"         "kaldi"                     "plain"
            rate         only 16,000       16,000                      the field's
            win_length   400, or n_fft     25 ms                       400, or n_fft
            hop_length   160               10 ms                       half the window
            n_fft        max(400, window)  window, up to a power of 2  max(400, window)
            window       "hann"            "povey"                     "hann"
            center       True              False                       True
            f_min        0                 20                          0
            mel_scale    "slaney"          "kaldi"                     "htk"
            equal_area   True              False                       False
            preemphasis  0                 0.97                        0
            scale        1                 32,768                      1
            floor        1e-10             2**-23                      1e-10

        Whisper's values are `(log10 + 4) / 4`, down to 80 dB below the clip's peak. The others are
        natural logarithms. Kaldi's preset first takes each frame's mean off it.

        Args:
            field: Float32 [frames] or [frames, 1].
            preset: WhisperFeatureExtractor's features, Kaldi's fbank with no dither, or "plain":
                the natural logarithm of torchaudio's MelSpectrogram.
            to: A new field for the result.
            rate: The samples' rate. It is needed unless they come straight from `decode_audio`,
                and for Kaldi's features at another rate than 16,000 Hz.
            bands: 80 by default. Whisper large-v3 takes 128.
            pad_to: Adds silence to the samples, so that there are this many frames.
            too_long: What becomes of a clip that has more frames than that.
            transpose: Gives [bands, frames].
            length: The name for a new int64 field: the frames before padding.
            n_fft: The size of the FFT, in samples, as are the next two. It may have no prime factor
                above 127.
            win_length: The window's length.
            hop_length: The distance between frames.
            window: The window's shape.
            center: Whether the clip is mirrored at its ends. If not, only whole windows count.
                True is Kaldi's `snip_edges=false`.
            f_min: The first band's lower edge, in hertz.
            f_max: The last band's upper edge.
            mel_scale: How the bands are spaced.
            equal_area: Slaney's normalisation, in which wider bands are lower.
            power: 2 for energies, or 1 for magnitudes.
            preemphasis: The share of the sample before it that each sample in a frame loses.
            scale: What the samples are multiplied by first. Kaldi's is 32,768, and Lhotse's 1.
            floor: The least value of a band, before the logarithm.
        """
        return self._then(
            "log_mel",
            field=check.text("field", field),
            preset=check.choice("preset", preset, "whisper", "kaldi", "plain"),
            to=check.optional("to", to, check.text),
            rate=check.optional("rate", rate, check.integer),
            bands=check.optional("bands", bands, check.integer),
            pad_to=check.optional("pad_to", pad_to, check.integer),
            too_long=check.choice("too_long", too_long, "error", "truncate"),
            transpose=check.flag("transpose", transpose),
            length=check.optional("length", length, check.text),
            n_fft=check.optional("n_fft", n_fft, check.integer),
            win_length=check.optional("win_length", win_length, check.integer),
            hop_length=check.optional("hop_length", hop_length, check.integer),
            window=_one_of("window", window, "hann", "hamming", "povey"),
            center=check.optional("center", center, check.flag),
            f_min=check.optional("f_min", f_min, check.number),
            f_max=check.optional("f_max", f_max, check.number),
            mel_scale=_one_of("mel_scale", mel_scale, "htk", "slaney", "kaldi"),
            equal_area=check.optional("equal_area", equal_area, check.flag),
            power=check.optional("power", power, check.integer),
            preemphasis=check.optional("preemphasis", preemphasis, check.number),
            scale=check.optional("scale", scale, check.number),
            floor=check.optional("floor", floor, check.number),
        )

    def spec_augment(
        self,
        field: str,
        n_time_masks: int = 2,
        time_mask_param: int = 100,
        n_freq_masks: int = 2,
        freq_mask_param: int = 27,
        *,
        p: float = 1.0,
        zero_masking: bool = False,
        seed: int = 0,
        to: str | None = None,
        length: str | None = None,
        axis: int | None = None,
    ) -> Self:
        """Covers random runs of frames and of bands, as torchaudio's SpecAugment does.

        Args:
            field: Float32 features with two axes.
            n_time_masks: How many runs of frames are covered. They may overlap.
            time_mask_param: Each one's width is drawn evenly from below this.
            n_freq_masks: How many runs of bands are covered.
            freq_mask_param: Each one's width is drawn evenly from below this.
            p: No mask is wider than this share of its axis.
            zero_masking: Fills with 0, and not with the features' mean.
            seed: It fixes the masks, with the epoch and the record.
            to: A new field for the result.
            length: A field that says how many frames are not padding. Only those are masked.
            axis: The axis of time, if the features come from elsewhere and have a fixed shape.
        """
        return self._then(
            "spec_augment",
            field=check.text("field", field),
            n_time_masks=check.integer("n_time_masks", n_time_masks),
            time_mask_param=check.integer("time_mask_param", time_mask_param),
            n_freq_masks=check.integer("n_freq_masks", n_freq_masks),
            freq_mask_param=check.integer("freq_mask_param", freq_mask_param),
            p=check.number("p", p),
            zero_masking=check.flag("zero_masking", zero_masking),
            seed=check.seed(seed),
            to=check.optional("to", to, check.text),
            length=check.optional("length", length, check.text),
            axis=check.optional("axis", axis, check.integer),
        )
