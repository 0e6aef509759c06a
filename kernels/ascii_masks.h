// Says of 64 bytes of text at a time which ones are letters, digits and so on.

#ifndef PIPELINE_KERNELS_ASCII_MASKS_H_
#define PIPELINE_KERNELS_ASCII_MASKS_H_

#include <cstddef>
#include <cstdint>

namespace pipeline::internal {

inline constexpr size_t kMaskBytes = 64;

// Bit i stands for byte i.
struct AsciiMasks {
  uint64_t upper;
  uint64_t lower;
  uint64_t digit;
  uint64_t visible;     // From '!' to '~'.
  uint64_t whitespace;  // From tab to CR, and the space.
  uint64_t newline;     // CR and LF.
  uint64_t space;
  uint64_t apostrophe;
  uint64_t slash;
  uint64_t high;          // Not ASCII.
  uint64_t continuation;  // Not the first byte of its UTF-8 character.
};

// Reads `count` times kMaskBytes bytes.
void FindAsciiMasks(const char* text, size_t count, AsciiMasks* out);

}  // namespace pipeline::internal

#endif  // PIPELINE_KERNELS_ASCII_MASKS_H_
