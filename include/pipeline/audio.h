// Options of the stages that decode audio and make features of it.
//
// A clip is float32 of frames by channels, or of frames alone. Its sample rate
// travels with its field, so that LogMel() can refuse a wrong one.

#ifndef PIPELINE_AUDIO_H_
#define PIPELINE_AUDIO_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

namespace pipeline {

// For a rate or a number of channels in which clips may differ.
inline constexpr int64_t kAny = -1;

// A time, or the name of a field that has each record's.
using Seconds = std::variant<double, std::string>;

struct DecodeAudioOptions {
  // A file that has another is an error. By default they are those of the first
  // clip of a pass, unless `resample` or `mono` makes them alike.
  std::optional<int64_t> rate{};
  std::optional<int64_t> channels{};
  // Frames times channels, both as they are read and after resampling.
  int64_t max_samples = int64_t{1} << 31;
  std::optional<int64_t> resample{};  // The result's rate.
  bool mono = false;  // The channels' mean, with no axis of channels.
  // The span to decode, with `duration` or `end`. A constant one of those stops
  // at the file's end. One from a field is an error if it lies more than half a
  // second beyond that, and means the file's end if it is -1 or NaN.
  std::optional<Seconds> offset{};
  std::optional<Seconds> duration{};
  std::optional<Seconds> end{};
  std::string to{};  // A new field for the result.
};

enum class MelPreset : uint8_t {
  kWhisper,  // WhisperFeatureExtractor's.
  kKaldi,    // Kaldi's fbank, with 80 bands and no dither.
  kPlain,    // The natural logarithm of torchaudio's MelSpectrogram.
};

enum class MelWindow : uint8_t { kHann, kHamming, kPovey };

enum class MelScale : uint8_t {
  kHtk,
  kSlaney,
  kKaldi,  // HTK's, with triangles that are straight in mels and not in hertz.
};

// What becomes of a clip that has more frames than LogMelOptions::pad_to.
enum class MelTooLong : uint8_t { kError, kTruncate };

// What is left out is the preset's. Lengths are in samples.
struct LogMelOptions {
  MelPreset preset = MelPreset::kWhisper;
  std::string to{};  // A new field for the result.
  // The samples' rate. It is needed if they do not come from DecodeAudio(), or
  // for Kaldi's features at another rate than 16,000 Hz.
  std::optional<int64_t> rate{};
  std::optional<int64_t> bands{};  // 128 for Whisper large-v3.
  // Adds silence to the samples, so that there are this many frames. Whisper
  // needs 3,000, and `transpose`.
  std::optional<int64_t> pad_to{};
  MelTooLong too_long = MelTooLong::kError;
  bool transpose = false;  // Gives bands by frames.
  std::string length{};    // A new int64 field: the frames before padding.

  std::optional<int64_t> n_fft{};
  std::optional<int64_t> win_length{};
  std::optional<int64_t> hop_length{};
  std::optional<MelWindow> window{};
  // Whether the clip is mirrored at its ends. If not, only whole windows count.
  std::optional<bool> center{};
  std::optional<double> f_min{};
  std::optional<double> f_max{};
  std::optional<MelScale> mel_scale{};
  std::optional<bool> equal_area{};  // Slaney's normalisation of the bands.
  std::optional<int64_t> power{};    // 2, or 1 for magnitudes.
  std::optional<double> preemphasis{};
  std::optional<double> scale{};  // What the samples are multiplied by first.
  std::optional<double> floor{};  // The least energy, before the logarithm.
};

// As in torchaudio's SpecAugment.
struct SpecAugmentOptions {
  int64_t n_time_masks = 2;
  int64_t time_mask_param = 100;  // Each mask is narrower than this.
  int64_t n_freq_masks = 2;
  int64_t freq_mask_param = 27;
  double p = 1;               // Nor is one wider than this share of its axis.
  bool zero_masking = false;  // Fills with 0, and not with the mean.
  uint64_t seed = 0;
  std::string to{};  // A new field for the result.
  // An integer field: how many frames are not padding. Only those are masked.
  std::string length{};
  std::optional<int64_t> axis{};  // Of time, if the field does not tell.
};

}  // namespace pipeline

#endif  // PIPELINE_AUDIO_H_
