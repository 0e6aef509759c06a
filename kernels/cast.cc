#include "kernels/cast.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "kernels/arithmetic.h"
#include "src/base/fail.h"
#include "src/base/half.h"

namespace pipeline::internal {
namespace {

template <typename Visit>
void VisitNumberType(DType dtype, const Visit& visit) {
  [&]<typename... T>(T... zeros) {
    ((dtype == DTypeOf<T>() ? visit(zeros) : void()), ...);
  }(bool{}, int8_t{}, int16_t{}, int32_t{}, int64_t{}, uint8_t{}, uint16_t{},
    uint32_t{}, uint64_t{}, Float16{}, BFloat16{}, float{}, double{});
}

// Every value goes through one of three types that holds it exactly.
template <typename T>
auto Widen(T value) {
  if constexpr (std::is_same_v<T, uint64_t> || std::is_same_v<T, double>) {
    return value;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<int64_t>(value);
  } else {
    return static_cast<double>(static_cast<float>(value));
  }
}

// Rounds to an odd last bit if it is inexact, so that rounding the result to
// 16 bits gives what rounding once would.
float RoundToOdd(long double value) {
  const auto nearest = static_cast<float>(value);
  if (!std::isfinite(nearest) || nearest == value) return nearest;
  auto bits = std::bit_cast<uint32_t>(nearest);
  if (std::fabs(nearest) > std::fabs(value)) --bits;
  return std::bit_cast<float>(bits | 1);
}

template <typename To, typename Wide>
bool Narrow(Wide value, To& result) {
  if constexpr (std::is_same_v<To, bool>) {
    result = value != 0;
    return true;
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<Wide>) {
    result = static_cast<To>(value);
    return std::in_range<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    const double whole = std::trunc(value);
    const bool fits =
        whole >= static_cast<double>(std::numeric_limits<To>::min()) &&
        whole < std::ldexp(1.0, std::numeric_limits<To>::digits);
    result = static_cast<To>(fits ? whole : 0);
    return fits;
  } else {
    if constexpr (std::is_floating_point_v<To>) {
      result = static_cast<To>(value);
    } else {
      result = To::From(RoundToOdd(value));
    }
    return !std::isinf(Widen(result)) || std::isinf(value);
  }
}

template <typename Wide>
void NarrowAll(std::span<const Wide> values, DType to, char* out) {
  VisitNumberType(to, [&]<typename To>(To result) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!Narrow(values[i], result)) {
        FailArgument("The value {} is beyond the range of {}.", values[i],
                     DTypeName(to));
      }
      std::memcpy(out + i * sizeof result, &result, sizeof result);
    }
  });
}

// False if some value may have overflowed, which the general path finds out.
template <uint16_t (*kRound)(uint32_t)>
bool TryHalve(const char* in, size_t count, char* out) {
  const uint16_t infinity = kRound(kFloatInfinity);
  uint32_t infinities = 0;
  for (size_t i = 0; i < count; ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, in + i * sizeof bits, sizeof bits);
    const uint16_t half = kRound(bits);
    infinities |= (half & 0x7fff) == infinity ? 1 : 0;
    std::memcpy(out + i * sizeof half, &half, sizeof half);
  }
  return infinities == 0;
}

// The least and the greatest finite value.
std::pair<long double, long double> FiniteRange(DType dtype) {
  if (dtype == DType::kFloat16) return {-65504, 65504};
  if (dtype == DType::kBFloat16) return {-0x1.fep127, 0x1.fep127};
  std::pair<long double, long double> range;
  VisitNumberType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      range = {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
    }
  });
  return range;
}

}  // namespace

bool NeverOverflows(DType from, DType to) {
  if (to == DType::kBool) return true;
  if (from >= DType::kFloat16 && IsInteger(to)) return false;  // For NaNs.
  const auto [lowest, greatest] = FiniteRange(from);
  return lowest >= FiniteRange(to).first && greatest <= FiniteRange(to).second;
}

void CastValues(DType from, const char* in, size_t count, DType to, char* out) {
  if (TryWiden(from, in, count, to, out)) return;
  if (from == DType::kFloat32 &&
      ((to == DType::kFloat16 && TryHalve<ToFloat16Bits>(in, count, out)) ||
       (to == DType::kBFloat16 && TryHalve<ToBFloat16Bits>(in, count, out)))) {
    return;
  }
  const size_t out_size = DTypeSize(to);
  VisitNumberType(from, [&]<typename From>(From value) {
    using Wide = decltype(Widen(value));
    std::array<Wide, 256> wide;  // NOLINT: only the part written is read.
    for (size_t done = 0; done < count; done += wide.size()) {
      const size_t size = std::min(wide.size(), count - done);
      for (size_t i = 0; i < size; ++i) {
        std::memcpy(&value, in + (done + i) * sizeof value, sizeof value);
        wide[i] = Widen(value);
      }
      NarrowAll<Wide>({wide.data(), size}, to, out + done * out_size);
    }
  });
}

}  // namespace pipeline::internal
