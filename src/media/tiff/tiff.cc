// The first page. libtiff decompresses its strips or tiles, and their samples
// are put together here, since its own conversion gives only 8-bit RGBA.

#include <algorithm>
#include <array>
#include <cstring>

#include "src/base/fail.h"
#include "src/media/raster.h"
#include "src/media/tiff/tiff_file.h"

namespace pipeline::internal {
namespace {

struct TiffCompression {
  uint16_t code;
  uint64_t best_ratio = 0;  // 0 if a few bytes can hold any size.
};

// The wheel has no library for JBIG or LERC. See scripts/bundle_wheel.py.
constexpr auto kTiffCompressions = std::to_array<TiffCompression>({
    {COMPRESSION_NONE, 1},
    {COMPRESSION_PACKBITS, 64},
    {COMPRESSION_LZW, kBestLzwRatio},
    {COMPRESSION_ADOBE_DEFLATE, kBestDeflateRatio},
    {COMPRESSION_DEFLATE, kBestDeflateRatio},
    {COMPRESSION_CCITTRLE},
    {COMPRESSION_CCITTFAX3},
    {COMPRESSION_CCITTFAX4},
    {COMPRESSION_OJPEG},
    {COMPRESSION_JPEG},
    {COMPRESSION_LZMA},
    {COMPRESSION_ZSTD},
    {COMPRESSION_WEBP},
});

TiffCompression FindTiffCompression(uint16_t code) {
  const auto* found =
      std::ranges::find(kTiffCompressions, code, &TiffCompression::code);
  if (found != kTiffCompressions.end()) return *found;
  const TIFFCodec* codec = TIFFFindCODEC(code);
  FailArgument("The TIFF image has compression {} ({}), which is not decoded.",
               code, codec != nullptr ? codec->name : "unknown");
}

DType TiffDType(int format, int bits) {
  using enum DType;
  const bool is_float = format == SAMPLEFORMAT_IEEEFP;
  const bool is_signed = format == SAMPLEFORMAT_INT;
  const bool is_unsigned =
      format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
  if (is_unsigned && bits <= 16) return bits <= 8 ? kUInt8 : kUInt16;
  if (is_signed && bits == 8) return kInt8;
  if (is_float || is_signed || is_unsigned) {
    if (bits == 16) return is_float ? kFloat16 : kInt16;
    if (bits == 32) return is_float ? kFloat32 : is_signed ? kInt32 : kUInt32;
    if (bits == 64) return is_float ? kFloat64 : is_signed ? kInt64 : kUInt64;
  }
  FailArgument(
      "The TIFF image has {} samples of {} bits, which are not decoded.",
      is_float                   ? "floating-point"
      : is_signed || is_unsigned ? "integer"
                                 : "complex",
      bits);
}

class TiffImage : public RasterImage {
 public:
  TiffImage(std::string_view bytes, ImageMode mode)
      : RasterImage("TIFF", mode),
        file_(bytes),
        size_{file_.Tag<uint32_t>(TIFFTAG_IMAGELENGTH),
              file_.Tag<uint32_t>(TIFFTAG_IMAGEWIDTH)},
        compression_(FindTiffCompression(
            file_.Tag<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE))),
        photometric_(file_.Tag<uint16_t>(TIFFTAG_PHOTOMETRIC)),
        bits_(file_.Tag<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        stored_channels_(file_.Tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        planar_(file_.Tag<uint16_t>(TIFFTAG_PLANARCONFIG) ==
                PLANARCONFIG_SEPARATE) {
    // So that max_pixels bounds the memory.
    constexpr int kMaxChannels = 16;
    if (stored_channels_ > kMaxChannels) {
      FailArgument("The TIFF image has {} bands, and at most {} are decoded.",
                   stored_channels_, kMaxChannels);
    }
    const ImageSize tile = TileSize();
    if (std::min({size_.height, size_.width, tile.height, tile.width}) == 0)
      FailDamaged("it has no pixels");
    samples().dtype = TiffDType(
        file_.Tag<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT), bits_);
    ReadColorModel();
    ReadExtraSamples();
  }

  ImageSize size() const override { return size_; }

  // A strip counts as a tile of the image's width.
  ImageSize TileSize() const override {
    if (tiled()) {
      return {file_.Tag<uint32_t>(TIFFTAG_TILELENGTH),
              file_.Tag<uint32_t>(TIFFTAG_TILEWIDTH)};
    }
    const int64_t rows = file_.Tag<uint32_t>(TIFFTAG_ROWSPERSTRIP, UINT32_MAX);
    return {std::min(rows, size_.height), size_.width};
  }

  int Orientation() const override {
    return std::clamp<int>(file_.Tag<uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
  }

  // One sample a pixel is counted, since chroma may be subsampled.
  bool Plausible() const override {
    const uint64_t row_bytes = (size_.width * bits_ + 7) / 8;
    return compression_.best_ratio == 0 ||
           row_bytes <= file_.bytes() * compression_.best_ratio / size_.height;
  }

 private:
  bool tiled() const { return TIFFIsTiled(file_.get()) != 0; }

  void ReadColorModel() {
    SampleFormat& to = samples();
    const bool luma_only =
        photometric_ == PHOTOMETRIC_YCBCR && stored_channels_ == 1;
    if (luma_only) photometric_ = PHOTOMETRIC_MINISBLACK;
    switch (photometric_) {
      case PHOTOMETRIC_MINISWHITE:
      case PHOTOMETRIC_MINISBLACK:
        to = {ColorModel::kGrey, 1, false, to.dtype, bits_ == 1};
        return MakeGreys();
      case PHOTOMETRIC_PALETTE:
        to = {ColorModel::kPalette, 1, false, to.dtype};
        return ReadPalette();
      case PHOTOMETRIC_RGB:
        return;
      case PHOTOMETRIC_YCBCR:
        if (to.dtype != DType::kUInt8 || bits_ != 8) FailLayout();
        if (compression_.code != COMPRESSION_JPEG || planar_) return;
        TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        photometric_ = PHOTOMETRIC_RGB;
        return;
      case PHOTOMETRIC_SEPARATED:
        to = {ColorModel::kCmyk, 4, false, to.dtype};
        return;
      default:
        FailArgument(
            "The TIFF image has {}, which is not decoded.",
            photometric_ == PHOTOMETRIC_CIELAB
                ? "Lab colour"
                : fmt::format("photometric interpretation {}", photometric_));
    }
  }

  // Where 0 is white, levels of up to 8 bits are inverted as they are read, as
  // in Pillow. Wider ones are measurements, and only their greys are.
  bool inverts_samples() const {
    return photometric_ == PHOTOMETRIC_MINISWHITE &&
           samples().dtype == DType::kUInt8;
  }

  void MakeGreys() {
    const int top = (1 << std::min(bits_, 8)) - 1;
    const bool invert = photometric_ == PHOTOMETRIC_MINISWHITE &&
                        samples().dtype == DType::kUInt16;
    for (int i = 0; i <= top; ++i)
      std::fill_n(palette()[i].begin(), 3, (invert ? top - i : i) * 255 / top);
  }

  void ReadPalette() {
    if (samples().dtype != DType::kUInt8) FailLayout();
    uint16_t* red = nullptr;
    uint16_t* green = nullptr;
    uint16_t* blue = nullptr;
    if (TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0)
      FailDamaged("its palette is missing");
    const auto high = [](uint16_t level) -> uint8_t { return level >> 8; };
    for (int i = 0; i < 1 << bits_; ++i)
      palette()[i] = {high(red[i]), high(green[i]), high(blue[i]), 255};
  }

  // Alpha is kept, and so are bands beside grey. Other extras are dropped.
  void ReadExtraSamples() {
    SampleFormat& to = samples();
    const int64_t extras = stored_channels_ - to.colors;
    if (extras < 0 || (bits_ < 8 && stored_channels_ > 1)) FailLayout();
    if (extras == 0 || photometric_ == PHOTOMETRIC_YCBCR) return;
    uint16_t count = 0;
    uint16_t* kinds = nullptr;
    TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    const int kind = count > 0 ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
    to.alpha = kind != EXTRASAMPLE_UNSPECIFIED ||
               (to.model == ColorModel::kRgb && extras == 1 &&
                file_.has_undeclared_samples());
    premultiplied_ = kind == EXTRASAMPLE_ASSOCALPHA;
    if (to.model == ColorModel::kGrey && !to.alpha)
      to = {ColorModel::kBands, stored_channels_, false, to.dtype};
  }

  [[noreturn]] void FailLayout() const {
    FailArgument(
        "The TIFF image has {} samples of {} bits for photometric "
        "interpretation {}, which is not decoded.",
        stored_channels_, bits_, photometric_);
  }

  // All of it, so that damage is found wherever the crop lies.
  Pixels ReadSamples(const Region& region, BufferPool& pool) override {
    const Pixels all = Pixels::Allocate(size_, samples().bytes(), pool);
    if (photometric_ == PHOTOMETRIC_YCBCR) {
      ReadYCbCr(all, pool);
    } else {
      ReadTiles(all, pool);
    }
    Pixels part = all.Part(region);
    if (premultiplied_) Unpremultiply(part, samples());
    return part;
  }

  void ReadTiles(const Pixels& all, BufferPool& pool) const {
    TIFF* tiff = file_.get();
    const ImageSize tile = TileSize();
    const size_t stride =
        (tile.width * (planar_ ? 1 : stored_channels_) * bits_ + 7) / 8;
    const Buffer buffer = pool.Allocate(tile.height * stride);
    const int64_t planes = planar_ ? samples().channels() : 1;
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t top = 0; top < size_.height; top += tile.height) {
        for (int64_t left = 0; left < size_.width; left += tile.width) {
          const Pixels to =
              all.Part({{top, std::min(tile.height, size_.height - top)},
                        {left, std::min(tile.width, size_.width - left)}});
          const auto bytes = static_cast<tmsize_t>(
              (tiled() ? tile.height : to.size.height) * stride);
          // Some of libtiff's decoders may stop early and report nothing.
          std::memset(buffer.data, 0, bytes);
          const tmsize_t read =
              tiled() ? TIFFReadEncodedTile(
                            tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                            buffer.data, bytes)
                      : TIFFReadEncodedStrip(tiff,
                                             TIFFComputeStrip(tiff, top, plane),
                                             buffer.data, bytes);
          file_.Check(read == bytes);
          const auto* rows = reinterpret_cast<const uint8_t*>(buffer.data);
          for (int64_t y = 0; y < to.size.height; ++y)
            CopyRow(rows + y * stride, to.size.width, plane, to.row(y));
        }
      }
    }
  }

  // `in` has the samples of one plane, or of them all.
  void CopyRow(const uint8_t* in, int64_t width, int64_t plane,
               uint8_t* out) const {
    const size_t size = DTypeSize(samples().dtype);
    const int64_t channels = samples().channels();
    const int64_t step = planar_ ? 1 : stored_channels_;
    const int64_t kept = planar_ ? 1 : channels;
    if (bits_ % 8 == 0 && step == channels && !inverts_samples()) {
      std::memcpy(out, in, width * channels * size);
      return;
    }
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t c = 0; c < kept; ++c) {
        uint8_t* to = out + (x * channels + plane + c) * size;
        if (bits_ >= 16) {
          std::memcpy(to, in + (x * step + c) * size, size);
          continue;
        }
        const unsigned value = PackedSample(in, x * step + c, bits_);
        const bool invert = inverts_samples() && plane + c < samples().colors;
        to[0] = invert ? (1 << bits_) - 1 - value : value;
        if (size == 2) to[1] = value >> 8;
      }
    }
  }

  // Subsampled chroma is left to libtiff's conversion.
  void ReadYCbCr(const Pixels& all, BufferPool& pool) const {
    const size_t count = size_.height * size_.width;
    const Buffer buffer = pool.Allocate(count * sizeof(uint32_t));
    std::memset(buffer.data, 0, count * sizeof(uint32_t));
    auto* words = reinterpret_cast<uint32_t*>(buffer.data);
    // Asking for the file's own orientation leaves the rows as they are stored.
    file_.Check(TIFFReadRGBAImageOriented(file_.get(), size_.width,
                                          size_.height, words, Orientation(),
                                          /*stop on error*/ 1) != 0);
    for (size_t i = 0; i < count; ++i) {
      for (int c = 0; c < 3; ++c) all.data[3 * i + c] = words[i] >> 8 * c;
    }
  }

  TiffFile file_;
  ImageSize size_;
  TiffCompression compression_;
  int photometric_;
  int bits_;
  int stored_channels_;
  bool planar_;
  bool premultiplied_ = false;
};

}  // namespace

std::unique_ptr<StoredImage> OpenTiff(std::string_view bytes, ImageMode mode) {
  return std::make_unique<TiffImage>(bytes, mode);
}

}  // namespace pipeline::internal
