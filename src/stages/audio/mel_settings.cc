#include "src/stages/audio/mel_settings.h"

#include <algorithm>
#include <bit>

#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kPresetRate = 16'000;
constexpr int64_t kMaxFftSize = 1 << 16;

template <typename Number>
Number CheckMelRange(const char* name, Number value,
                     std::type_identity_t<Number> least,
                     std::type_identity_t<Number> most) {
  if (value >= least && value <= most) return value;
  FailArgument("{} is {}, but must be from {} to {}.", name, value, least,
               most);
}

int64_t SettleMelRate(const LogMelOptions& options, const std::string& field,
                      const std::optional<AudioRole>& role) {
  const int64_t known = role ? role->rate.value_or(kAny) : kAny;
  const bool has_preset = options.preset != MelPreset::kPlain;
  const int64_t rate =
      options.rate.value_or(has_preset || known == kAny ? kPresetRate : known);
  CheckMelRange("rate", rate, 1, INT32_MAX);
  if (options.preset == MelPreset::kWhisper && rate != kPresetRate) {
    FailArgument(
        "rate is {}, but Whisper's features are of audio at {} Hz. Give "
        "decode_audio resample={}, or give preset='plain' for features of your "
        "own.",
        rate, kPresetRate, kPresetRate);
  }
  if (!role && !options.rate) {
    FailArgument(
        "The sample rate of {} is not known, since the field does not come "
        "straight from decode_audio. Say what it is, as with rate={}.",
        Quote(field), rate);
  }
  if (role && known == kAny) {
    FailArgument(
        "The clips in {0} may have any sample rate. Give decode_audio "
        "resample={1} to convert them, or rate={1} if they all have that.",
        Quote(field), rate);
  }
  if (role && known != rate) {
    FailArgument(
        "The clips in {} have a rate of {} Hz, but these features are of audio "
        "at {} Hz. Give decode_audio resample={}{}.",
        Quote(field), known, rate, rate,
        options.preset == MelPreset::kKaldi
            ? fmt::format(", or give rate={} here", known)
            : "");
  }
  return rate;
}

void SettleMelFrames(const LogMelOptions& options, MelSettings& settings) {
  const bool kaldi = options.preset == MelPreset::kKaldi;
  const int64_t rate = settings.rate;
  if (options.n_fft) CheckMelRange("n_fft", *options.n_fft, 2, kMaxFftSize);
  settings.win_length =
      CheckMelRange("win_length",
                    options.win_length.value_or(
                        kaldi ? rate / 40 : options.n_fft.value_or(400)),
                    2, options.n_fft.value_or(kMaxFftSize));
  const auto rounded_up =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(settings.win_length));
  settings.n_fft = options.n_fft.value_or(
      kaldi ? rounded_up : std::max<int64_t>(settings.win_length, 400));
  if (const int64_t factor = std::ranges::max(FftRadices(settings.n_fft));
      factor > kMaxFftFactor) {
    FailArgument(
        "n_fft is {}, which has the prime factor {}, but none may exceed {}. "
        "Give a rounder n_fft, and this length as win_length.",
        settings.n_fft, factor, kMaxFftFactor);
  }
  settings.hop_length = CheckMelRange(
      "hop_length",
      options.hop_length.value_or(options.preset == MelPreset::kPlain
                                      ? settings.win_length / 2
                                      : rate / 100),
      1, kMaxFftSize);
  settings.window =
      options.window.value_or(kaldi ? MelWindow::kPovey : MelWindow::kHann);
  settings.center = options.center.value_or(!kaldi);
  settings.preemphasis = CheckMelRange(
      "preemphasis", options.preemphasis.value_or(kaldi ? 0.97 : 0), 0, 1);
  settings.scale = CheckMelRange(
      "scale", options.scale.value_or(kaldi ? 32768 : 1), 1e-10, 1e10);
}

void SettleMelBands(const LogMelOptions& options, MelSettings& settings) {
  const bool kaldi = options.preset == MelPreset::kKaldi;
  const bool whisper = options.preset == MelPreset::kWhisper;
  const double nyquist = settings.rate / 2.0;
  settings.bands = CheckMelRange("bands", options.bands.value_or(80), 1, 4096);
  settings.f_max =
      CheckMelRange("f_max", options.f_max.value_or(nyquist), 1, nyquist);
  settings.f_min = CheckMelRange(
      "f_min", options.f_min.value_or(kaldi ? 20 : 0), 0, settings.f_max - 1);
  settings.mel_scale = options.mel_scale.value_or(whisper ? MelScale::kSlaney
                                                  : kaldi ? MelScale::kKaldi
                                                          : MelScale::kHtk);
  settings.equal_area = options.equal_area.value_or(whisper);
  settings.power = CheckMelRange("power", options.power.value_or(2), 1, 2);
  settings.floor = CheckMelRange(
      "floor", options.floor.value_or(kaldi ? 0x1p-23 : 1e-10), 1e-37, 1e37);
}

}  // namespace

MelSettings SettleMelOptions(const LogMelOptions& options,
                             const std::string& field,
                             const std::optional<AudioRole>& role) {
  MelSettings settings{};
  settings.preset = options.preset;
  settings.rate = SettleMelRate(options, field, role);
  SettleMelFrames(options, settings);
  SettleMelBands(options, settings);
  return settings;
}

}  // namespace pipeline::internal
