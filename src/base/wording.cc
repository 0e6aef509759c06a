#include "src/base/wording.h"

#include <array>

#include "pipeline/printable.h"
#include "src/base/fail.h"
#include "src/base/secrets.h"
#include "src/base/url.h"

namespace pipeline::internal {

std::string Printable(std::string_view bytes) {
  return Escaped(HideSecrets(RedactUrlsIn(bytes)));
}

std::string PercentText(double share) {
  return fmt::format("{:.{}f}%", share * 100,
                     share > 0 && share < 0.0995 ? 1 : 0);
}

std::string SecondsText(double seconds) {
  if (seconds >= 0.9995)
    return fmt::format("{:.{}f} s", seconds, seconds < 100 ? 2 : 0);
  return fmt::format("{:.{}f} ms", seconds * 1e3, seconds < 0.00995 ? 1 : 0);
}

std::string BytesText(int64_t bytes) {
  static constexpr std::array kUnits = {"B", "kB", "MB", "GB", "TB", "PB"};
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  for (; size >= 999.5 && unit + 1 < kUnits.size(); ++unit) size /= 1000;
  return fmt::format("{:.{}f} {}", size, unit > 0 && size < 99.95 ? 1 : 0,
                     kUnits[unit]);
}

}  // namespace pipeline::internal
