#include "src/media/huffman.h"

#include <algorithm>

namespace pipeline::internal {
namespace {

constexpr int kLastCoefficient = 63;
constexpr uint8_t kEndOfBlock = 64;

// An entry of skips_ holds a number of bits, and above that an advance.
constexpr int kSkipShift = 6;
constexpr unsigned kSkipEnds = 512;  // Added to the advance by an end of block.

// Where each coefficient goes. A run beyond the last lands on it, as in
// libjpeg.
constexpr std::array<uint8_t, 128> kZigzag = [] {
  std::array<uint8_t, 128> places{};
  places.fill(kLastCoefficient);
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = std::max(diagonal - 7, 0); i <= std::min(diagonal, 7); ++i) {
      const int row = diagonal % 2 == 1 ? i : diagonal - i;
      places[next++] = row * 8 + diagonal - row;
    }
  }
  return places;
}();

}  // namespace

HuffmanTable::HuffmanTable(std::span<const uint8_t, 16> counts,
                           const uint8_t* symbols, bool ac) {
  codes_.fill({});
  limits_[0] = ends_[0] = 0;
  for (int length = 1; length <= 16; ++length) {
    uint32_t& code = limits_[length] = limits_[length - 1];
    uint32_t& index = ends_[length] = ends_[length - 1];
    for (int i = 0; i < counts[length - 1]; ++i, ++index) {
      const int zeros = symbols[index] / 16;
      const int size = symbols[index] % 16;
      const Code entry = by_code_[index] = {
          static_cast<uint8_t>(length + size),
          static_cast<uint8_t>(size == 0 && zeros != 15 ? kEndOfBlock
                                                        : zeros + 1),
          static_cast<uint8_t>(length), static_cast<uint8_t>(size)};
      if (length <= kCodeBits) {
        std::fill_n(&codes_[code >> (16 - kCodeBits)],
                    1 << (kCodeBits - length), entry);
      }
      code += 1 << (16 - length);
    }
  }
  std::copy_n(symbols, ends_[16], symbols_.begin());
  if (!ac) return;
  BuildPairs();
  BuildSkips();
}

bool HuffmanTable::Matches(std::span<const uint8_t, 16> counts,
                           const uint8_t* symbols) const {
  for (int i = 0; i < 16; ++i) {
    if (ends_[i + 1] - ends_[i] != counts[i]) return false;
  }
  return std::equal(symbols, symbols + ends_[16], symbols_.begin());
}

template <typename Visit>
void HuffmanTable::ForEachValue(int width, const Visit& visit) const {
  int prefix = 0;
  for (size_t index = 0; index < ends_[width]; ++index) {
    const Code entry = by_code_[index];
    const int count =
        entry.bits <= width && entry.value_bits < 8 ? 1 << entry.value_bits : 0;
    for (int i = 0; i < count; ++i) {
      const int value = i < count / 2 ? i - count + 1 : i;
      visit(entry, static_cast<int8_t>(value),
            prefix + (i << (width - entry.bits)));
    }
    prefix += 1 << (width - entry.code_bits);
  }
}

void HuffmanTable::BuildPairs() {
  pairs_.fill({kEndOfBlock, 0, 0, 0});  // Too far to be taken.
  pair_bits_.fill(0);
  const auto fill = [this](int prefix, int bits, Pair pair) {
    for (int i = prefix; i < prefix + (1 << (kPairBits - bits)); ++i) {
      pairs_[i] = pair;
      pair_bits_[i] = bits;
    }
  };
  ForEachValue(kPairBits, [&](Code one, int8_t value, int prefix) {
    if (one.advance == kEndOfBlock)
      return fill(prefix, one.bits, {1, kEndOfBlock, 0, 0});
    fill(prefix, one.bits, {one.advance, one.advance, value, value});
    ForEachValue(kPairBits - one.bits, [&](Code two, int8_t next, int rest) {
      const uint8_t both =
          std::min<int>(one.advance + two.advance, kEndOfBlock);
      fill(prefix + rest, one.bits + two.bits,
           {one.advance, both, value, next});
    });
  });
}

void HuffmanTable::BuildSkips() {
  for (int width = 1; width <= kSkipBits; ++width) {
    uint16_t* out = &skips_[1 << width];
    for (size_t index = 0; index < ends_[width]; ++index) {
      const Code entry = by_code_[index];
      const bool ends = entry.advance == kEndOfBlock;
      const uint16_t skip = entry.bits | (ends ? kSkipEnds : entry.advance)
                                             << kSkipShift;
      if (ends || entry.bits >= width) {
        out = std::fill_n(out, 1 << (width - entry.code_bits), skip);
        continue;
      }
      const int count = 1 << (width - entry.bits);
      const uint16_t* rest = &skips_[count];
      for (int value = 0; value < 1 << entry.value_bits; ++value) {
        for (int i = 0; i < count; ++i) *out++ = skip + rest[i];
      }
    }
    // A skip stops before a code that does not fit, so it may be empty.
    std::fill(out, skips_.data() + (2 << width),
              width < kSkipBits ? 0 : kEndOfBlock << kSkipShift);
  }
}

// A leading zero means a negative number, whose bits are inverted.
inline int HuffmanTable::Code::ValueIn(uint64_t window) const {
  window <<= code_bits;
  const uint64_t negative = (window >> 63) - 1;
  const uint64_t magnitude = (window ^ negative) >> 1 >> (63 - value_bits);
  return static_cast<int>((magnitude ^ negative) - negative);
}

// Not inlined, so that the loops keep their state in registers.
[[gnu::noinline]] HuffmanTable::Code HuffmanTable::LongCodeAt(
    uint64_t window) const {
  const uint32_t code = window >> 48;
  for (int length = kCodeBits + 1; length <= 16; ++length) {
    if (code >= limits_[length]) continue;
    return by_code_[ends_[length - 1] +
                    ((code - limits_[length - 1]) >> (16 - length))];
  }
  return {0, kEndOfBlock, 0, 0};
}

[[gnu::always_inline]] inline HuffmanTable::Code HuffmanTable::CodeAt(
    uint64_t window, bool& bad_code) const {
  Code entry = codes_[window >> (64 - kCodeBits)];
  if (entry.bits == 0) [[unlikely]] {
    entry = LongCodeAt(window);
    bad_code |= entry.bits == 0;
  }
  return entry;
}

[[gnu::always_inline]] inline int HuffmanTable::ReadDc(BitCursor& bits,
                                                       uint64_t& ahead) const {
  const uint64_t window = bits.Window();
  const Code entry = CodeAt(ahead, bits.bad_code);
  ahead = window << entry.bits;
  bits.at += entry.bits;
  return entry.ValueIn(window);
}

[[gnu::always_inline]] inline void HuffmanTable::ReadAc(BitCursor& bits,
                                                        uint64_t& ahead,
                                                        int16_t* block) const {
  for (size_t done = 0; done < kLastCoefficient;) {
    const uint64_t window = bits.Window();
    const size_t prefix = ahead >> (64 - kPairBits);
    const Pair pair = pairs_[prefix];
    size_t used = pair_bits_[prefix];
    // A full block has no end code, so a pair might run on into the next.
    if (done + pair.first < kLastCoefficient) [[likely]] {
      block[kZigzag[done + pair.first]] = int16_t{pair.first_value};
      done += pair.second;
      block[kZigzag[done]] = int16_t{pair.second_value};
    } else {
      const Code entry = CodeAt(ahead, bits.bad_code);
      used = entry.bits;
      done += entry.advance;
      block[kZigzag[done]] = static_cast<int16_t>(entry.ValueIn(window));
    }
    ahead = window << used;
    bits.at += used;
  }
}

[[gnu::always_inline]] inline void HuffmanTable::SkipAc(BitCursor& bits,
                                                        uint64_t& ahead) const {
  const uint16_t* skips = &skips_[1 << kSkipBits];
  for (size_t done = 0; done < kLastCoefficient;) {
    const uint64_t window = bits.Window();
    const unsigned skip = skips[ahead >> (64 - kSkipBits)];
    unsigned used = skip % (1 << kSkipShift);
    unsigned advance = skip >> kSkipShift;
    if (done + advance % kSkipEnds >= kLastCoefficient) [[unlikely]] {
      const Code entry = CodeAt(ahead, bits.bad_code);
      used = entry.bits;
      advance = entry.advance;
    }
    ahead = window << used;
    bits.at += used;
    done += advance;
  }
}

void HuffmanTable::ReadMcu(std::span<const BlockCode> codes, BitCursor& bits,
                           int16_t (*const* blocks)[64]) {
  BitCursor local = bits;
  uint64_t ahead = local.Window();
  for (const BlockCode& code : codes) {
    int16_t* block = **blocks++;
    block[0] = *code.last_dc =
        static_cast<int16_t>(*code.last_dc + code.dc->ReadDc(local, ahead));
    code.ac->ReadAc(local, ahead, block);
  }
  bits = local;
}

void HuffmanTable::SkipMcu(std::span<const BlockCode> codes, BitCursor& bits) {
  BitCursor local = bits;
  uint64_t ahead = local.Window();
  for (const BlockCode& code : codes) {
    *code.last_dc =
        static_cast<int16_t>(*code.last_dc + code.dc->ReadDc(local, ahead));
    code.ac->SkipAc(local, ahead);
  }
  bits = local;
}

}  // namespace pipeline::internal
