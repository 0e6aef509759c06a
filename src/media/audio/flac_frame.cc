#include "src/media/audio/flac_frame.h"

#include <algorithm>
#include <array>
#include <bit>

#include "src/base/bytes.h"
#include "src/base/system/process.h"
#include "src/media/bytes.h"

namespace pipeline::internal {
namespace {

// Reads bits, the highest first. Beyond the end they are 0.
class FlacBits {
 public:
  static constexpr int kPeeked = 57;

  explicit FlacBits(std::string_view bytes) : bytes_(bytes) {}

  bool overran() const { return at_ > 8 * bytes_.size(); }
  size_t bytes_read() const { return (at_ + 7) / 8; }

  // The top kPeeked bits are the next ones.
  [[gnu::always_inline]] uint64_t Peek() const {
    const size_t byte = at_ / 8;
    const uint64_t word = byte + 8 <= bytes_.size()
                              ? LoadUnaligned<uint64_t>(bytes_.data() + byte)
                              : LastWord(bytes_, byte);
    return __builtin_bswap64(word) << at_ % 8;
  }
  void Skip(size_t bits) { at_ += bits; }

  // Up to 32 bits.
  [[gnu::always_inline]] uint32_t Take(int bits) {
    const auto value = static_cast<uint32_t>(Peek() >> 1 >> (63 - bits));
    Skip(bits);
    return value;
  }
  int32_t TakeSigned(int bits) {
    if (bits == 0) return 0;
    return static_cast<int32_t>(Take(bits) << (32 - bits)) >> (32 - bits);
  }
  // Counts the zeros before a one.
  [[gnu::always_inline]] uint32_t TakeUnary() {
    uint32_t zeros = 0;
    for (; Peek() >> 32 == 0 && !overran(); Skip(32)) zeros += 32;
    const int rest = std::countl_zero(Peek());
    Skip(rest + 1);
    return zeros + rest;
  }

 private:
  [[gnu::noinline]] static uint64_t LastWord(std::string_view bytes,
                                             size_t at) {
    std::array<char, 8> word{};
    BytesAt(bytes, at).copy(word.data(), word.size());
    return std::bit_cast<uint64_t>(word);
  }

  std::string_view bytes_;
  size_t at_ = 0;
};

uint8_t FlacCrc8(std::string_view bytes) {
  uint8_t crc = 0;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ (crc >> 7) * 0x07;
  }
  return crc;
}

// Table n is for a byte that n others follow.
constexpr auto kFlacCrcTables = [] {
  std::array<std::array<uint16_t, 256>, 16> tables{};
  for (int byte = 0; byte < 256; ++byte) {
    auto crc = static_cast<uint16_t>(byte << 8);
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = crc << 1 ^ (crc >> 15) * 0x8005;
      table[byte] = crc;
    }
  }
  return tables;
}();

uint16_t FlacCrc16(std::string_view bytes) {
  const auto& tables = kFlacCrcTables;
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  uint32_t crc = 0;
  size_t left = bytes.size();
  for (; left >= 16; left -= 16, data += 16) {
    uint32_t rest = 0;
#pragma GCC unroll 14
    for (int i = 2; i < 16; ++i) rest ^= tables[15 - i][data[i]];
    crc = rest ^ tables[15][data[0] ^ crc >> 8] ^
          tables[14][data[1] ^ (crc & 0xff)];
  }
  for (; left > 0; --left)
    crc = (crc << 8 & 0xffff) ^ tables[0][*data++ ^ crc >> 8];
  return crc;
}

int32_t FromZigzag(uint32_t code) {
  return static_cast<int32_t>(code >> 1 ^ -(code & 1));
}

// Rice codes: a quotient in unary, and then `k` low bits. It takes kAtOnce from
// each look at the bits, unless they turn out not to fit.
template <int kAtOnce>
[[gnu::always_inline]] inline void ReadRiceCodes(FlacBits& bits, int k,
                                                 int32_t* out, int32_t* end) {
  while (out < end) {
    if (end - out >= kAtOnce) {
      uint64_t word = bits.Peek();
      int used = 0;
#pragma GCC unroll 6
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t zeros = std::countl_zero(word);
        // With the one that ends the quotient.
        const auto low =
            static_cast<uint32_t>(word << (zeros & 63) >> (63 - k));
        out[i] = FromZigzag(((zeros - 1) << k) + low);
        word <<= (zeros + k + 1) & 63;
        used += zeros + k + 1;
      }
      if (used <= FlacBits::kPeeked) [[likely]] {
        bits.Skip(used);
        out += kAtOnce;
        continue;
      }
    }
    const uint32_t quotient = bits.TakeUnary();
    *out++ = FromZigzag(quotient << k | bits.Take(k));
  }
}

[[gnu::always_inline]] inline FlacBits ReadRiceRun(FlacBits bits, int k,
                                                   int32_t* out, int32_t* end) {
  if (k <= 5) {
    ReadRiceCodes<6>(bits, k, out, end);
  } else if (k <= 10) {
    ReadRiceCodes<4>(bits, k, out, end);
  } else {
    ReadRiceCodes<2>(bits, k, out, end);
  }
  return bits;
}

// Every CPU with AVX2 has these, and the older instructions are much slower.
#if defined(__x86_64__)
[[gnu::target("bmi2,lzcnt")]]
#endif
FlacBits
ReadRiceRunWithBmi(FlacBits bits, int k, int32_t* out, int32_t* end) {
  return ReadRiceRun(bits, k, out, end);
}

bool ReadFlacResiduals(FlacBits& bits, const PredictedBlock& block) {
  const uint32_t method = bits.Take(2);
  const int k_bits = method == 0 ? 4 : 5;
  const uint32_t log_partitions = bits.Take(4);
  const int64_t size = block.count >> log_partitions;
  if (method > 1 || size << log_partitions != block.count ||
      size < block.predictor.order)
    return false;
  const bool has_bmi = SimdLevel() != Simd::kPortable;
  int32_t* out = block.samples + block.predictor.order;
  for (int64_t done = size; done <= block.count; done += size) {
    int32_t* const end = block.samples + done;
    const auto k = static_cast<int>(bits.Take(k_bits));
    if (k == (1 << k_bits) - 1) {  // They have a fixed width.
      const auto width = static_cast<int>(bits.Take(5));
      std::generate(out, end, [&] { return bits.TakeSigned(width); });
    } else {
      bits = has_bmi ? ReadRiceRunWithBmi(bits, k, out, end)
                     : ReadRiceRun(bits, k, out, end);
    }
    out = end;
  }
  return true;
}

bool ReadFlacSubframe(FlacBits& bits, int sample_bits, PredictedBlock& block) {
  constexpr uint32_t kConstant = 0;
  constexpr uint32_t kVerbatim = 1;
  constexpr uint32_t kFixed = 8;  // These two have the order added.
  constexpr uint32_t kLinear = 31;
  static constexpr std::array<std::array<int32_t, 4>, 5> kFixedWeights = {
      {{}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}}};
  const uint32_t type = bits.Take(7);
  const int64_t wasted = bits.Take(1) != 0 ? int64_t{bits.TakeUnary()} + 1 : 0;
  if (wasted >= sample_bits) return false;
  Predictor& predictor = block.predictor;
  predictor = {.sample_bits = static_cast<int>(sample_bits - wasted)};
  const auto sample = [&] { return bits.TakeSigned(predictor.sample_bits); };
  if (type == kConstant) {
    std::fill_n(block.samples, block.count, sample());
    return true;
  }
  if (type == kVerbatim) {
    std::generate_n(block.samples, block.count, sample);
    return true;
  }
  const bool is_linear = type > kLinear;
  const uint32_t order = type - (is_linear ? kLinear : kFixed);
  if (order > (is_linear ? Predictor::kMaxOrder : 4) || order > block.count)
    return false;
  predictor.order = static_cast<int>(order);
  std::generate_n(block.samples, order, sample);
  if (is_linear) {
    const int precision = static_cast<int>(bits.Take(4)) + 1;
    predictor.shift = bits.TakeSigned(5);
    if (precision == 16 || predictor.shift < 0) return false;
    std::generate_n(predictor.weights.begin(), order,
                    [&] { return bits.TakeSigned(precision); });
  } else {
    std::ranges::copy(kFixedWeights[order], predictor.weights.begin());
  }
  return ReadFlacResiduals(bits, block);
}

// Coded as in UTF-8, but with up to 36 bits.
std::optional<int64_t> TakeFlacNumber(FlacBits& bits) {
  const int ones = std::countl_one(bits.Peek());
  if (ones == 1 || ones > 7) return std::nullopt;
  bits.Skip(ones + 1);
  int64_t number = bits.Take(7 - ones);
  for (int i = 1; i < ones; ++i) {
    if (bits.Take(2) != 2) return std::nullopt;
    number = number << 6 | bits.Take(6);
  }
  return number;
}

// These two take the header's code, and whatever it says follows.
int64_t TakeFlacBlockSize(FlacBits& bits, uint32_t code) {
  if (code <= 1) return 192 * code;
  if (code <= 5) return 144 << code;
  return code <= 7 ? bits.Take(code == 6 ? 8 : 16) + 1 : 1 << code;
}

int64_t TakeFlacRate(FlacBits& bits, uint32_t code, const FlacStream& stream) {
  static constexpr std::array<int64_t, 16> kRates = {
      0,     88200, 176400, 192000, 8000,  16000,
      22050, 24000, 32000,  44100,  48000, 96000};
  if (code == 0) return stream.rate;
  if (code == 12) return 1000 * bits.Take(8);
  if (code == 13) return bits.Take(16);
  return code == 14 ? 10 * bits.Take(16) : kRates[code];
}

}  // namespace

std::optional<FlacFrame> ReadFlacHeader(std::string_view bytes,
                                        const FlacStream& stream) {
  constexpr uint32_t kSync = 0x7ffc;
  const std::array<int, 8> depths = {stream.bits, 8, 12, 0, 16, 20, 24, 32};
  FlacBits bits(bytes);
  if (bits.Take(15) != kSync) return std::nullopt;
  bits.Skip(1);  // Whether sizes vary.
  const uint32_t size_code = bits.Take(4);
  const uint32_t rate_code = bits.Take(4);
  const auto layout = static_cast<int>(bits.Take(4));
  if (layout > 10 || (layout < 8 ? layout + 1 : 2) != stream.channels ||
      depths[bits.Take(3)] != stream.bits || bits.Take(1) != 0)
    return std::nullopt;
  const std::optional<int64_t> number = TakeFlacNumber(bits);
  const int64_t count = TakeFlacBlockSize(bits, size_code);
  if (!number || count == 0 ||
      TakeFlacRate(bits, rate_code, stream) != stream.rate)
    return std::nullopt;
  bits.Skip(8);
  if (bits.overran() || FlacCrc8(bytes.substr(0, bits.bytes_read())) != 0)
    return std::nullopt;
  return FlacFrame{*number * stream.unit, count,
                   static_cast<FlacStereo>(std::max(layout - 7, 0)),
                   bits.bytes_read()};
}

std::optional<size_t> ReadFlacSubframes(std::string_view bytes,
                                        const FlacStream& stream,
                                        const FlacFrame& frame,
                                        std::span<PredictedBlock> blocks) {
  FlacBits bits(bytes);
  bits.Skip(8 * frame.header_bytes);
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i].count = frame.count;
    if (!ReadFlacSubframe(bits, FlacChannelBits(stream, frame, i), blocks[i]))
      return std::nullopt;
  }
  const size_t size = bits.bytes_read() + 2;
  if (size > bytes.size() || FlacCrc16(bytes.substr(0, size)) != 0)
    return std::nullopt;
  return size;
}

}  // namespace pipeline::internal
