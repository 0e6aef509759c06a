#include "kernels/arithmetic.h"

#include <Eigen/Core>
#include <cstring>
#include <vector>

namespace pipeline::internal {
namespace {

// The values where they are or, if that is misaligned, in `copy`.
template <typename T>
const T* AlignedValues(const char* in, size_t count, std::vector<T>& copy) {
  if (reinterpret_cast<uintptr_t>(in) % alignof(T) == 0) {
    return reinterpret_cast<const T*>(in);
  }
  copy.resize(count);
  if (count > 0) std::memcpy(copy.data(), in, count * sizeof(T));
  return copy.data();
}

template <typename To, typename... From>
bool WidenTo(DType from, const char* in, size_t count, DType to, char* out) {
  const auto widen = [&]<typename T>(T) {
    if (from != DTypeOf<T>()) return false;
    const auto size = static_cast<Eigen::Index>(count);
    std::vector<T> copy;
    Eigen::ArrayX<To>::Map(reinterpret_cast<To*>(out), size) =
        Eigen::ArrayX<T>::Map(AlignedValues(in, count, copy), size)
            .template cast<To>();
    return true;
  };
  return to == DTypeOf<To>() &&
         reinterpret_cast<uintptr_t>(out) % alignof(To) == 0 &&
         (widen(From{}) || ...);
}

}  // namespace

bool TryWiden(DType from, const char* in, size_t count, DType to, char* out) {
  return WidenTo<int64_t, int16_t, uint16_t, int32_t, uint32_t>(from, in, count,
                                                                to, out) ||
         WidenTo<int32_t, int16_t, uint16_t>(from, in, count, to, out) ||
         WidenTo<float, int16_t, uint16_t, int32_t>(from, in, count, to, out);
}

void NormalizeFloats(const char* in, int64_t pixels, int64_t channels,
                     std::span<const float> mean, std::span<const float> stddev,
                     bool channels_first, float* out) {
  using RecordOrder = Eigen::InnerStride<>;
  std::vector<float> copy;
  const float* values = AlignedValues(in, pixels * channels, copy);
  for (int64_t c = 0; c < channels && pixels > 0; ++c) {
    const Eigen::Map<const Eigen::ArrayXf, 0, RecordOrder> from(
        values + c, pixels, RecordOrder(channels));
    Eigen::Map<Eigen::ArrayXf, 0, RecordOrder> to(
        out + c * (channels_first ? pixels : 1), pixels,
        RecordOrder(channels_first ? 1 : channels));
    to = (from - mean[c % mean.size()]) / stddev[c % stddev.size()];
  }
}

}  // namespace pipeline::internal
