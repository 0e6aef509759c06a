// All rows are decoded whatever the region, since the checksums come last.

#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <new>

#include "src/media/bytes.h"
#include "src/media/image_formats.h"
#include "src/media/raster.h"

namespace pipeline::internal {
namespace {

class PngImage : public StoredImage {
 public:
  PngImage(std::string_view bytes, ImageMode mode)
      : bytes_(bytes), unread_(bytes), mode_(mode) {}
  PngImage(const PngImage&) = delete;
  PngImage& operator=(const PngImage&) = delete;
  ~PngImage() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void ReadHeader() {
    Call([this] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, &OnError,
                                    [](png_structp, const char*) {});
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) throw std::bad_alloc();
      png_set_read_fn(png_, this, &OnRead);
      // max_pixels is the limit. Text and colour profiles are not inflated.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
  }

  ImageSize size() const override {
    return {png_get_image_height(png_, info_),
            png_get_image_width(png_, info_)};
  }

  StoredMode stored_mode() const override {
    constexpr std::array kByChannels = {"L", "LA", "RGB", "RGBA"};
    if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) return {"P"};
    if (png_get_bit_depth(png_, info_) == 1) return {"1"};
    return {kByChannels[png_get_channels(png_, info_) - 1],
            wide() ? DType::kUInt16 : DType::kUInt8};
  }

  // It may follow the pixels, where libpng would find it too late.
  int Orientation() const override {
    for (uint64_t at = 8; at < bytes_.size();) {
      const uint64_t size = NumberAt(bytes_, at, 4, ByteOrder::kBig);
      if (BytesAt(bytes_, at + 4, 4) == "eXIf")
        return ExifOrientation(BytesAt(bytes_, at + 8, size));
      at += size + 12;
    }
    return 1;
  }

  bool Plausible() const override {
    return png_get_rowbytes(png_, info_) <=
           bytes_.size() * kBestDeflateRatio / size().height;
  }

  PixelFormat format() const override {
    if (mode_ != ImageMode::kUnchanged)
      return {mode_ == ImageMode::kRgba ? 4 : 3};
    return {png_get_channels(png_, info_),
            wide() ? DType::kUInt16 : DType::kUInt8};
  }

  Pixels Decode(const Region& region, BufferPool& pool) override {
    if (!wide() || mode_ == ImageMode::kUnchanged)
      return ReadRows(region, format().bytes(), pool);
    const bool grey =
        (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) == 0;
    const Pixels all =
        ReadRows(Region::All(size()), 2 * format().bytes(), pool);
    return HighBytes("PNG", all, 3, grey, pool).Part(region);
  }

 private:
  bool wide() const { return png_get_bit_depth(png_, info_) == 16; }

  // Samples of 16 bits stay so, with their low bytes first.
  Pixels ReadRows(const Region& region, size_t pixel_bytes, BufferPool& pool) {
    const Pixels pixels =
        Pixels::Allocate({region.rows.size, size().width}, pixel_bytes, pool);
    Call([&] {
      png_set_swap(png_);
      if (mode_ == ImageMode::kUnchanged) {
        png_set_packing(png_);
      } else {
        png_set_expand(png_);
        png_set_gray_to_rgb(png_);
        if (mode_ == ImageMode::kRgba) {
          png_set_add_alpha(png_, 0xffff, PNG_FILLER_AFTER);
        } else {
          png_set_strip_alpha(png_);
        }
      }
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      const int64_t height = size().height;
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = 0; y < height; ++y) {
          const bool wanted = y >= region.rows.begin && y < region.rows.end();
          png_read_row(png_,
                       wanted ? pixels.row(y - region.rows.begin) : nullptr,
                       nullptr);
        }
      }
    });
    return pixels.Part({{0, region.rows.size}, region.columns});
  }

  [[noreturn]] static void OnError(png_structp png, const char* message) {
    auto& self = *static_cast<PngImage*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    std::longjmp(self.jump_, 1);
  }

  static void OnRead(png_structp png, png_bytep out, size_t size) {
    auto& self = *static_cast<PngImage*>(png_get_io_ptr(png));
    if (size > self.unread_.size()) png_error(png, "it is cut short");
    std::memcpy(out, self.unread_.data(), size);
    self.unread_.remove_prefix(size);
  }

  void Call(const std::function<void()>& work) {
    if (!RunOrJump(jump_, work)) FailImage("PNG", message_.data());
  }

  std::string_view bytes_;
  std::string_view unread_;
  ImageMode mode_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::jmp_buf jump_{};
  std::array<char, 128> message_{};
};

}  // namespace

std::unique_ptr<StoredImage> OpenPng(std::string_view bytes, ImageMode mode) {
  auto image = std::make_unique<PngImage>(bytes, mode);
  image->ReadHeader();
  return image;
}

}  // namespace pipeline::internal
