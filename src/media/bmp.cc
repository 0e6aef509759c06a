// BMP is rows of plain samples, and is read here. stb_image, the usual small
// library for it, lacks run-length coding, gives no palette indices for masks,
// and fills a cut file with zeros.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "src/base/fail.h"
#include "src/media/bytes.h"
#include "src/media/raster.h"

namespace pipeline::internal {
namespace {

constexpr uint64_t kBmpFileHeaderBytes = 14;

class BmpImage : public RasterImage {
 public:
  BmpImage(std::string_view bytes, ImageMode mode)
      : RasterImage("BMP", mode), bytes_(bytes), header_bytes_(Number(14, 4)) {
    if (bytes.size() < kBmpFileHeaderBytes + header_bytes_)
      FailDamaged(kImageCutShort);
    const auto side = [this](uint64_t at, size_t size) -> int64_t {
      return static_cast<int32_t>(Number(at, size));
    };
    const int64_t height = is_os2() ? side(20, 2) : side(22, 4);
    size_ = {std::abs(height), side(18, is_os2() ? 2 : 4)};
    top_down_ = height < 0;
    bits_ = static_cast<int>(Number(is_os2() ? 24 : 28, 2));
    coding_ = is_os2() ? kPlain : Number(30, 4);
    if (size_.height == 0 || size_.width <= 0) FailDamaged("it has no pixels");
    CheckCoding();
    const uint64_t tables_end = bits_ <= 8 ? ReadPalette() : ReadMasks();
    // Some writers leave the offset out, or forget the palette in it.
    uint64_t start = Number(10, 4);
    if (start <= kBmpFileHeaderBytes + header_bytes_) start = tables_end;
    if (std::max(start, tables_end) > bytes.size()) FailDamaged(kImageCutShort);
    data_ = bytes.substr(start);
  }

  ImageSize size() const override { return size_; }

  // The last row may lack its padding.
  bool Plausible() const override {
    const uint64_t row_bytes = (size_.width * bits_ + 7) / 8;
    return has_runs() || (row_bytes <= data_.size() &&
                          static_cast<uint64_t>(size_.height - 1) <=
                              (data_.size() - row_bytes) / stride());
  }

 private:
  static constexpr uint64_t kPlain = 0;
  static constexpr uint64_t kRunsOf8 = 1;
  static constexpr uint64_t kRunsOf4 = 2;
  static constexpr uint64_t kMasked = 3;

  uint64_t Number(uint64_t at, size_t size) const {
    return NumberAt(bytes_, at, size);
  }
  bool is_os2() const { return header_bytes_ == 12; }
  bool has_runs() const { return coding_ == kRunsOf8 || coding_ == kRunsOf4; }
  uint64_t stride() const { return (size_.width * bits_ + 31) / 32 * 4; }
  // A row's place in the file from its place in the image, or the reverse.
  int64_t Flipped(int64_t y) const {
    return top_down_ ? y : size_.height - 1 - y;
  }

  void CheckCoding() const {
    const bool direct = bits_ == 16 || bits_ == 24 || bits_ == 32;
    const bool indexed = bits_ == 1 || bits_ == 2 || bits_ == 4 || bits_ == 8;
    if ((coding_ == kPlain && (direct || indexed)) ||
        (coding_ == kMasked && direct) || (coding_ == kRunsOf8 && bits_ == 8) ||
        (coding_ == kRunsOf4 && bits_ == 4))
      return;
    FailArgument(
        "The BMP image has {} bits per pixel and compression {}, which is not "
        "decoded.",
        bits_, coding_);
  }

  // These two return where their table ends.
  uint64_t ReadPalette() {
    const uint64_t start = kBmpFileHeaderBytes + header_bytes_;
    const uint64_t entry_bytes = is_os2() ? 3 : 4;
    const uint64_t declared = is_os2() ? 0 : Number(46, 4);
    uint64_t count = declared > 0 ? declared : uint64_t{1} << bits_;
    if (const uint64_t offset = Number(10, 4); offset > start)
      count = std::min(count, (offset - start) / entry_bytes);
    palette().fill({0, 0, 0, 255});
    bool grey = true;
    for (uint64_t i = 0; i < std::min<uint64_t>(count, 256); ++i) {
      const uint64_t color = Number(start + i * entry_bytes, 3);
      for (int c = 0; c < 3; ++c) palette()[i][c] = color >> (16 - 8 * c);
      grey &= color == (count == 2 ? 255 * i : i) * 0x010101;
    }
    samples() = {.model = grey ? ColorModel::kGrey : ColorModel::kPalette,
                 .colors = 1,
                 .bilevel = count == 2};
    return start + count * entry_bytes;
  }

  uint64_t ReadMasks() {
    constexpr uint64_t kMasksAt = 54;
    masks_ = {0xff0000, 0xff00, 0xff, 0};
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    const uint64_t end = kBmpFileHeaderBytes + header_bytes_;
    if (coding_ != kMasked) return end;
    for (size_t c = 0; c < (header_bytes_ >= 56 ? 4 : 3); ++c)
      masks_[c] = Number(kMasksAt + 4 * c, 4);
    if (bits_ == 32 && masks_ == Masks{})
      masks_ = {0xff0000, 0xff00, 0xff, 0xff000000};
    samples().alpha = masks_[3] != 0;
    const uint64_t masks_end = std::max(end, kMasksAt + 12);
    if (masks_end > bytes_.size()) FailDamaged(kImageCutShort);
    if (masks_[0] == 0 || masks_[1] == 0 || masks_[2] == 0)
      FailDamaged("one of its colours has no bits");
    return masks_end;
  }

  Pixels ReadSamples(const Region& region, BufferPool& pool) override {
    if (has_runs()) return ReadRuns(pool).Part(region);
    Pixels out = Pixels::Allocate(region.size(), samples().bytes(), pool);
    for (int64_t y = 0; y < out.size.height; ++y) {
      const auto* row = reinterpret_cast<const uint8_t*>(data_.data()) +
                        Flipped(region.rows.begin + y) * stride();
      ReadRow(row, region.columns, out.row(y));
    }
    return out;
  }

  void ReadRow(const uint8_t* row, Interval columns, uint8_t* out) const {
    if (bits_ == 8) {
      std::memcpy(out, row + columns.begin, columns.size);
      return;
    }
    const int bytes = bits_ / 8;
    const bool is_bgr = bits_ > 16 && coding_ == kPlain;
    for (int64_t x = columns.begin; x < columns.end(); ++x) {
      const uint8_t* pixel = row + x * bytes;
      if (is_bgr) {
        out = std::reverse_copy(pixel, pixel + 3, out);
      } else if (bits_ < 8) {
        *out++ = PackedSample(row, x, bits_);
      } else {
        uint64_t word = 0;
        for (int i = 0; i < bytes; ++i) word |= uint64_t{pixel[i]} << 8 * i;
        for (int64_t c = 0; c < samples().channels(); ++c)
          *out++ = (word & masks_[c]) * 255 / masks_[c];
      }
    }
  }

  // Pixels that the runs pass over have the index 0.
  Pixels ReadRuns(BufferPool& pool) const {
    Pixels out = Pixels::Allocate(size_, 1, pool);
    std::memset(out.data, 0, out.stride * size_.height);
    std::string_view unread = data_;
    const auto take = [&](size_t size) {
      if (size > unread.size()) FailDamaged(kImageCutShort);
      const auto* taken = reinterpret_cast<const uint8_t*>(unread.data());
      unread.remove_prefix(size);
      return taken;
    };
    int64_t x = 0;
    int64_t y = 0;
    // `count` pixels, from `values` that repeat after `period`.
    const auto put = [&](const uint8_t* values, int count, int period) {
      for (int i = 0; i < count && x < size_.width; ++i)
        out.row(Flipped(y))[x++] = PackedSample(values, i % period, bits_);
    };
    while (y < size_.height - 1 || (y < size_.height && x < size_.width)) {
      const uint8_t* code = take(2);
      if (code[0] > 0) {
        put(code + 1, code[0], 8 / bits_);
      } else if (code[1] == 0) {  // The end of a row.
        x = 0;
        ++y;
      } else if (code[1] == 1) {  // The end of the image.
        break;
      } else if (code[1] == 2) {
        const uint8_t* move = take(2);
        x += move[0];
        y += move[1];
      } else {
        put(take((code[1] * bits_ + 15) / 16 * 2), code[1], code[1]);
      }
    }
    return out;
  }

  using Masks = std::array<uint64_t, 4>;  // Of red, green, blue and alpha.

  std::string_view bytes_;
  uint64_t header_bytes_;
  ImageSize size_;
  bool top_down_ = false;
  int bits_ = 0;
  uint64_t coding_ = kPlain;
  Masks masks_{};
  std::string_view data_;
};

}  // namespace

// Two letters are little to go by, so the header's size must be a known one.
bool IsBmp(std::string_view bytes) {
  constexpr std::array<uint64_t, 7> kSizes = {12, 40, 52, 56, 64, 108, 124};
  return bytes.starts_with("BM") &&
         std::ranges::count(kSizes, NumberAt(bytes, kBmpFileHeaderBytes, 4)) >
             0;
}

std::unique_ptr<StoredImage> OpenBmp(std::string_view bytes, ImageMode mode) {
  return std::make_unique<BmpImage>(bytes, mode);
}

}  // namespace pipeline::internal
