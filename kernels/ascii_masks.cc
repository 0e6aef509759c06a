// Highway compiles this file once per target.

#include "kernels/ascii_masks.h"

#include "kernels/simd_targets.h"
#include "src/base/system/process.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ascii_masks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pipeline::internal::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using TextBytes = hn::CappedTag<int8_t, kMaskBytes>;

// Which of the kMaskBytes bytes lie from `first` to `last`.
HWY_INLINE uint64_t MaskOf(const int8_t* text, uint8_t first, uint8_t last) {
  const TextBytes d;
  // The range is moved to the lowest signed values, so one comparison does.
  const auto shift = hn::Set(d, static_cast<int8_t>(0x80 - first));
  const auto limit = hn::Set(d, static_cast<int8_t>(0x81 + last - first));
  uint64_t mask = 0;
  for (size_t i = 0; i < kMaskBytes; i += hn::Lanes(d)) {
    const auto bytes = hn::LoadU(d, text + i);
    const auto inside =
        first == last ? hn::Eq(bytes, hn::Set(d, static_cast<int8_t>(first)))
                      : hn::Lt(hn::Add(bytes, shift), limit);
    uint64_t bits = 0;
    hn::StoreMaskBits(d, inside, reinterpret_cast<uint8_t*>(&bits));
    mask |= bits << i;
  }
  return mask;
}

void FindMasks(const int8_t* text, size_t count, AsciiMasks* out) {
  for (size_t i = 0; i < count; ++i, text += kMaskBytes) {
    const uint64_t space = MaskOf(text, ' ', ' ');
    out[i] = {.upper = MaskOf(text, 'A', 'Z'),
              .lower = MaskOf(text, 'a', 'z'),
              .digit = MaskOf(text, '0', '9'),
              .visible = MaskOf(text, '!', '~'),
              .whitespace = MaskOf(text, '\t', '\r') | space,
              .newline = MaskOf(text, '\r', '\r') | MaskOf(text, '\n', '\n'),
              .space = space,
              .apostrophe = MaskOf(text, '\'', '\''),
              .slash = MaskOf(text, '/', '/'),
              .high = MaskOf(text, 0x80, 0xff),
              .continuation = MaskOf(text, 0x80, 0xbf)};
  }
}

}  // namespace
}  // namespace pipeline::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace pipeline::internal {

void FindAsciiMasks(const char* text, size_t count, AsciiMasks* out) {
  const auto find = PIPELINE_CHOOSE_TARGET(FindMasks, SimdLevel());
  find(reinterpret_cast<const int8_t*>(text), count, out);
}

}  // namespace pipeline::internal

#endif  // HWY_ONCE
