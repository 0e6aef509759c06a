// Numbers and names as people read them.

#ifndef PIPELINE_BASE_WORDING_H_
#define PIPELINE_BASE_WORDING_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace pipeline::internal {

inline double ToSeconds(int64_t nanos) {
  return static_cast<double>(nanos) / 1e9;
}
// From 0 to 1, and 0 if there is no whole.
inline double Fraction(double part, double whole) {
  return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0;
}

// As UTF-8, with control characters escaped and no credentials.
std::string Printable(std::string_view bytes);

std::string PercentText(double share);
std::string SecondsText(double seconds);
std::string BytesText(int64_t bytes);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_WORDING_H_
