// Decodes the blocks of a baseline JPEG's scan, or skips them.

#ifndef PIPELINE_MEDIA_HUFFMAN_H_
#define PIPELINE_MEDIA_HUFFMAN_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace pipeline::internal {

// A position in a scan whose stuffed zeros were removed. Nothing checks for the
// end, so kMaxBlockBytes must be readable for each block.
struct BitCursor {
  static constexpr size_t kMaxBlockBytes = 64 * 4 + 8;

  const uint8_t* data = nullptr;
  size_t at = 0;
  bool bad_code = false;

  // At least the next 57 bits, from the top down.
  uint64_t Window() const {
    uint64_t word = 0;
    std::memcpy(&word, data + at / 8, sizeof(word));
    if (std::endian::native == std::endian::little)
      word = __builtin_bswap64(word);
    return word << at % 8;
  }
};

class HuffmanTable;

// How one of an MCU's blocks is coded.
struct BlockCode {
  const HuffmanTable* dc;
  const HuffmanTable* ac;
  int16_t* last_dc;  // Of its component's previous block.
};

class HuffmanTable {
 public:
  // From a valid table: how many codes have each length from 1 to 16, and their
  // symbols in order.
  HuffmanTable(std::span<const uint8_t, 16> counts, const uint8_t* symbols,
               bool ac);

  // Whether it was made from these.
  bool Matches(std::span<const uint8_t, 16> counts,
               const uint8_t* symbols) const;

  // Each goes through the blocks of one MCU, and updates their components' DC
  // values. Each of `blocks` has 64 coefficients, which must start as zeros.
  static void ReadMcu(std::span<const BlockCode> codes, BitCursor& bits,
                      int16_t (*const* blocks)[64]);
  static void SkipMcu(std::span<const BlockCode> codes, BitCursor& bits);

 private:
  static constexpr int kCodeBits = 10;
  static constexpr int kPairBits = 11;
  static constexpr int kSkipBits = 12;

  // A code and the value that follows it.
  struct Code {
    uint8_t bits;     // Of both, or 0 if the code is not in the table.
    uint8_t advance;  // In coefficients; 64 at the end of a block.
    uint8_t code_bits;
    uint8_t value_bits;

    int ValueIn(uint64_t window) const;
  };

  // One or two coefficients whose codes and values fit in kPairBits. Their
  // positions are relative to the previous coefficient. A lone one fills both.
  struct Pair {
    uint8_t first;
    uint8_t second;
    int8_t first_value;
    int8_t second_value;
  };

  // Calls `visit(code, value, prefix)` for each code and value that fit in
  // `width` bits and in a Pair.
  template <typename Visit>
  void ForEachValue(int width, const Visit& visit) const;
  void BuildPairs();
  Code CodeAt(uint64_t window, bool& bad_code) const;
  Code LongCodeAt(uint64_t window) const;
  void BuildSkips();
  // `ahead` begins with the next code. They keep it so, since taking it from
  // what is left of one window spares the wait for the next to load.
  int ReadDc(BitCursor& bits, uint64_t& ahead) const;
  void ReadAc(BitCursor& bits, uint64_t& ahead, int16_t* block) const;
  void SkipAc(BitCursor& bits, uint64_t& ahead) const;

  std::array<uint8_t, 256> symbols_;
  std::array<Code, 256> by_code_;
  // By length: the first code that is longer, as 16 bits, and its index.
  std::array<uint32_t, 17> limits_;
  std::array<uint32_t, 17> ends_;
  std::array<Code, 1 << kCodeBits> codes_;
  std::array<Pair, 1 << kPairBits> pairs_;
  // Kept out of Pair, so that what the next lookup depends on stays in L1.
  std::array<uint8_t, 1 << kPairBits> pair_bits_;
  // For SkipAc(): the total bits and advance of all the codes in a window. The
  // entries for a width start at 1 << width, and are built from narrower ones.
  std::array<uint16_t, 2 << kSkipBits> skips_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_HUFFMAN_H_
