#include <algorithm>

#include "kernels/log_mel.h"
#include "src/base/portable_math.h"

namespace pipeline::internal {
namespace {

// Slaney's scale is linear up to 1 kHz, and then has 27 mels to a factor
// of 6.4.
constexpr double kSlaneyKneeHertz = 1000;
constexpr double kSlaneyKneeMels = 15;

double HertzToMels(double hertz, MelScale scale) {
  using portable_math::Log;
  if (scale != MelScale::kSlaney) return 1127 * Log(1 + hertz / 700);
  const double share = hertz / kSlaneyKneeHertz;
  return share < 1 ? kSlaneyKneeMels * share
                   : kSlaneyKneeMels + 27 * Log(share) / Log(6.4);
}

double MelsToHertz(double mels, MelScale scale) {
  using portable_math::Exp;
  if (scale != MelScale::kSlaney) return 700 * (Exp(mels / 1127) - 1);
  if (mels < kSlaneyKneeMels) return kSlaneyKneeHertz * mels / kSlaneyKneeMels;
  return kSlaneyKneeHertz *
         Exp((mels - kSlaneyKneeMels) * portable_math::Log(6.4) / 27);
}

std::vector<MelPlan::Band> MakeMelBands(const MelSettings& settings) {
  const MelScale scale = settings.mel_scale;
  const double low = HertzToMels(settings.f_min, scale);
  const double step =
      (HertzToMels(settings.f_max, scale) - low) / (settings.bands + 1);
  // On the axis along which the triangles' sides are straight.
  const bool in_mels = scale == MelScale::kKaldi;
  const auto corner = [&](int64_t i) {
    return in_mels ? low + step * i : MelsToHertz(low + step * i, scale);
  };
  std::vector<double> bins;
  for (int64_t bin = 0; bin <= settings.n_fft / 2; ++bin) {
    const double hertz =
        static_cast<double>(bin * settings.rate) / settings.n_fft;
    bins.push_back(in_mels ? HertzToMels(hertz, scale) : hertz);
  }
  std::vector<MelPlan::Band> bands;
  for (int64_t i = 0; i < settings.bands; ++i) {
    const double left = corner(i);
    const double peak = corner(i + 1);
    const double right = corner(i + 2);
    const double width = MelsToHertz(low + step * (i + 2), scale) -
                         MelsToHertz(low + step * i, scale);
    const double height = settings.equal_area ? 2 / width : 1;
    auto bin = std::ranges::upper_bound(bins, left);
    MelPlan::Band band = {bin - bins.begin()};
    for (; bin != bins.end() && *bin < right; ++bin) {
      band.weights.push_back(static_cast<float>(
          height * std::min((*bin - left) / (peak - left),
                            (right - *bin) / (right - peak))));
    }
    bands.push_back(std::move(band));
  }
  return bands;
}

std::vector<float> MakeMelWindow(const MelSettings& settings) {
  const bool symmetric = settings.preset == MelPreset::kKaldi;
  const int64_t period = settings.win_length - (symmetric ? 1 : 0);
  std::vector<float> window;
  for (int64_t i = 0; i < settings.win_length; ++i) {
    const double cosine = portable_math::CosPi(2.0 * i / period);
    double weight = settings.window == MelWindow::kHamming
                        ? 0.54 - 0.46 * cosine
                        : std::max(0.5 - 0.5 * cosine, 0.0);
    if (settings.window == MelWindow::kPovey && weight > 0)
      weight = portable_math::Exp(0.85 * portable_math::Log(weight));
    window.push_back(static_cast<float>(weight * settings.scale));
  }
  return window;
}

}  // namespace

std::vector<int64_t> FftRadices(int64_t points) {
  std::vector<int64_t> radices;
  for (; points % 4 == 0; points /= 4) radices.push_back(4);
  for (int64_t factor = 2; points > 1; ++factor) {
    for (; points % factor == 0; points /= factor) radices.push_back(factor);
  }
  return radices;
}

MelPlan::MelPlan(const MelSettings& given)
    : settings(given),
      window(MakeMelWindow(given)),
      points(given.n_fft % 2 == 0 ? given.n_fft / 2 : given.n_fft),
      radices(FftRadices(points)),
      bands(MakeMelBands(given)) {
  if (given.preset != MelPreset::kKaldi) {
    start = (given.n_fft - given.win_length) / 2 -
            (given.center ? given.n_fft / 2 : 0);
  } else if (given.center) {
    start = given.hop_length / 2 - given.win_length / 2;
  }
  for (int64_t k = 0; k < given.n_fft; ++k) {
    const double angle = 2.0 * k / given.n_fft;
    roots.emplace_back(static_cast<float>(portable_math::CosPi(angle)),
                       static_cast<float>(-portable_math::SinPi(angle)));
  }
}

int64_t MelPlan::FrameCount(int64_t samples) const {
  const int64_t first = SampleCount(1);
  return samples < first ? 0 : 1 + (samples - first) / settings.hop_length;
}

int64_t MelPlan::SampleCount(int64_t frames) const {
  const int64_t hop = settings.hop_length;
  int64_t first = 0;
  if (settings.preset == MelPreset::kKaldi) {
    first = settings.center ? hop - hop / 2 : settings.win_length;
  } else {
    first = settings.center ? settings.n_fft % 2 : settings.n_fft;
    if (settings.preset == MelPreset::kWhisper) first += hop;
  }
  return first + (frames - 1) * hop;
}

}  // namespace pipeline::internal
