// glibc picks its exp() and log() by the CPU, and they round differently. So
// these are series in the four operations, which IEEE 754 fixes.

#include "src/base/beta.h"

#include <cmath>
#include <numbers>

#include "src/base/random.h"

namespace pipeline::internal {
namespace {

// For x > 0, from log(m) = 2 * atanh((m - 1) / (m + 1)).
double LogBySeries(double x) {
  int exponent = 0;
  const double mantissa = std::frexp(x, &exponent);
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int n = 35; n > 0; n -= 2) sum = sum * ratio * ratio + 1.0 / n;
  return 2 * ratio * sum + exponent * std::numbers::ln2;
}

// For x <= 0.
double ExpBySeries(double x) {
  if (x < -700) return 0;
  const double halvings = std::round(x / std::numbers::ln2);
  const double rest = x - halvings * std::numbers::ln2;
  double sum = 1;
  for (int n = 14; n > 0; --n) sum = 1 + sum * rest / n;
  return std::ldexp(sum, static_cast<int>(halvings));
}

}  // namespace

// Rejection sampling, as in Cheng's algorithm BA (1978). It proposes an x whose
// log-odds are a uniform u's divided by `spread`, and accepts it with the
// chance (4x(1 - x))^alpha / (4u(1 - u)). That takes at most two tries on
// average.
double RandomBeta(uint64_t key, double alpha) {
  constexpr uint64_t kSteps = uint64_t{1} << 52;
  uint64_t counter = 0;
  const auto uniform = [&] {  // Neither 0 nor 1.
    return (static_cast<double>(RandomBelow(key, counter++, kSteps)) + 0.5) /
           static_cast<double>(kSteps);
  };
  const double spread = alpha <= 1 ? alpha : std::sqrt(alpha);
  while (true) {
    const double u = uniform();
    const double log_odds = LogBySeries(u / (1 - u)) / spread;
    const double lesser_odds = ExpBySeries(-std::abs(log_odds));
    const double log_density =
        2 * LogBySeries(2 / (1 + lesser_odds)) - std::abs(log_odds);
    if (alpha * log_density >= LogBySeries(4 * u * (1 - u) * uniform()))
      return (log_odds < 0 ? lesser_odds : 1) / (1 + lesser_odds);
  }
}

}  // namespace pipeline::internal
