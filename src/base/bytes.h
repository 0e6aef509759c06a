// Views of raw bytes.

#ifndef PIPELINE_BASE_BYTES_H_
#define PIPELINE_BASE_BYTES_H_

#include <cstring>
#include <functional>
#include <string_view>

namespace pipeline::internal {

// The T that is stored at `bytes`, which need not be aligned.
template <typename T>
T LoadUnaligned(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Whether `part` points into `whole`.
inline bool IsPartOf(std::string_view part, std::string_view whole) {
  const std::less_equal<> at_most;
  return at_most(whole.data(), part.data()) &&
         at_most(part.data() + part.size(), whole.data() + whole.size());
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_BYTES_H_
