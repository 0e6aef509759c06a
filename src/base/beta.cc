#include "src/base/beta.h"

#include <cmath>

#include "src/base/portable_math.h"
#include "src/base/random.h"

namespace pipeline::internal {

// Rejection sampling, as in Cheng's algorithm BA (1978). It proposes an x whose
// log-odds are a uniform u's divided by `spread`, and accepts it with the
// chance (4x(1 - x))^alpha / (4u(1 - u)). That takes at most two tries on
// average.
double RandomBeta(uint64_t key, double alpha) {
  using portable_math::Exp;
  using portable_math::Log;
  constexpr uint64_t kSteps = uint64_t{1} << 52;
  uint64_t counter = 0;
  const auto uniform = [&] {  // Neither 0 nor 1.
    return (static_cast<double>(RandomBelow(key, counter++, kSteps)) + 0.5) /
           static_cast<double>(kSteps);
  };
  const double spread = alpha <= 1 ? alpha : std::sqrt(alpha);
  while (true) {
    const double u = uniform();
    const double log_odds = Log(u / (1 - u)) / spread;
    const double lesser_odds = Exp(-std::abs(log_odds));
    const double log_density =
        2 * Log(2 / (1 + lesser_odds)) - std::abs(log_odds);
    if (alpha * log_density >= Log(4 * u * (1 - u) * uniform()))
      return (log_odds < 0 ? lesser_odds : 1) / (1 + lesser_odds);
  }
}

}  // namespace pipeline::internal
