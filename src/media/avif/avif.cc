// dav1d decodes the AV1 frames that heif.h finds. It is not called through
// libavif, which leaves it printing to standard error about damaged files,
// holds all of a grid's tiles at once, and loads four more AV1 libraries.

#include <dav1d/dav1d.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "src/base/fail.h"
#include "src/media/avif/heif.h"
#include "src/media/avif/yuv.h"
#include "src/media/bytes.h"
#include "src/media/raster.h"

namespace pipeline::internal {
namespace {

// One decoded frame, which must have the size that the container declares.
class Av1Frame {
 public:
  explicit Av1Frame(const HeifItem& item) {
    const std::string bytes = item.Data();
    Dav1dSettings settings;
    dav1d_default_settings(&settings);
    settings.n_threads = 1;  // The caller's.
    settings.max_frame_delay = 1;
    settings.all_layers = 0;
    settings.frame_size_limit =
        std::min<uint64_t>(static_cast<uint64_t>(item.size.height) *
                               static_cast<uint64_t>(item.size.width),
                           UINT_MAX);
    settings.logger.callback = nullptr;
    Dav1dContext* opened = nullptr;
    Check(dav1d_open(&opened, &settings));
    const std::unique_ptr<Dav1dContext, void (*)(Dav1dContext*)> decoder(
        opened, [](Dav1dContext* context) { dav1d_close(&context); });

    Dav1dData data{};
    const std::unique_ptr<Dav1dData, void (*)(Dav1dData*)> unsent(
        &data, &dav1d_data_unref);
    uint8_t* copy = dav1d_data_create(&data, bytes.size());
    if (copy == nullptr) throw std::bad_alloc();
    std::ranges::copy(bytes, copy);
    Check(dav1d_send_data(opened, &data));
    Check(dav1d_get_picture(opened, &picture_));
    if (ImageSize{picture_.p.h, picture_.p.w} != item.size) FailSize();
  }

  YuvFormat format() const {
    const Dav1dSequenceHeader& header = *picture_.seq_hdr;
    const Dav1dPixelLayout layout = picture_.p.layout;
    return {.bits = picture_.p.bpc,
            .has_chroma = layout != DAV1D_PIXEL_LAYOUT_I400,
            .shift_x = layout != DAV1D_PIXEL_LAYOUT_I444 ? 1 : 0,
            .shift_y = layout == DAV1D_PIXEL_LAYOUT_I420 ? 1 : 0,
            .full_range = header.color_range != 0,
            .matrix = static_cast<int>(header.mtrx),
            .primaries = static_cast<int>(header.pri)};
  }

  // The plane's top left corner, as uint16.
  void CopyPlane(size_t plane, const Pixels& to) const {
    const auto* row = static_cast<const uint8_t*>(picture_.data[plane]);
    for (int64_t y = 0; y < to.size.height; ++y) {
      auto* out = reinterpret_cast<uint16_t*>(to.row(y));
      if (picture_.p.bpc == 8) {
        std::copy_n(row, to.size.width, out);
      } else {
        std::copy_n(reinterpret_cast<const uint16_t*>(row), to.size.width, out);
      }
      row += picture_.stride[plane > 0 ? 1 : 0];
    }
  }

 private:
  [[noreturn]] static void FailSize() {
    FailImage("AVIF", "a frame has another size than its header says");
  }

  static void Check(int status) {
    if (status == DAV1D_ERR(ENOMEM)) throw std::bad_alloc();
    if (status == DAV1D_ERR(ERANGE)) FailSize();
    if (status < 0) FailImage("AVIF", "its data is damaged");
  }

  Dav1dPicture picture_{};
  std::unique_ptr<Dav1dPicture, void (*)(Dav1dPicture*)> owner_{
      &picture_, &dav1d_picture_unref};
};

// The frames of an item: one, or a grid of them that covers it.
class AvifTiles {
 public:
  explicit AvifTiles(const HeifItem& item) : size_(item.size), tiles_{&item} {
    if (item.type == "grid") {
      const std::string grid = item.Data();
      rows_ = static_cast<int64_t>(NumberAt(grid, 2, 1)) + 1;
      columns_ = static_cast<int64_t>(NumberAt(grid, 3, 1)) + 1;
      tiles_ = item.tiles;
    }
    if (!Cover()) FailImage("AVIF", "its sizes or its tiles do not fit");
    for (const HeifItem* tile : tiles_) {
      if (tile->type == "av01") continue;
      FailArgument(
          "The AVIF image has an item of the type {}, which is not decoded.",
          Quote(tile->type));
    }
  }

  const HeifItem& first() const { return *tiles_[0]; }

  YuvImage Decode(BufferPool& pool) const {
    YuvImage image;
    const ImageSize tile = first().size;
    for (int64_t i = 0; i < rows_ * columns_; ++i) {
      const Av1Frame frame(*tiles_[i]);
      if (i == 0) image.format = frame.format();
      if (frame.format() != image.format)
        FailImage("AVIF", "its tiles differ in format");
      const int64_t top = i / columns_ * tile.height;
      const int64_t left = i % columns_ * tile.width;
      const Region part = {{top, std::min(tile.height, size_.height - top)},
                           {left, std::min(tile.width, size_.width - left)}};
      for (size_t plane = 0; plane < (image.format.has_chroma ? 3 : 1);
           ++plane) {
        const auto scaled = [&](const Region& region) -> Region {
          if (plane == 0) return region;
          return {Subsampled(region.rows, image.format.shift_y),
                  Subsampled(region.columns, image.format.shift_x)};
        };
        Pixels& samples = image.planes[plane];
        if (i == 0) {
          samples = Pixels::Allocate(scaled(Region::All(size_)).size(),
                                     sizeof(uint16_t), pool);
        }
        frame.CopyPlane(plane, samples.Part(scaled(part)));
      }
    }
    return image;
  }

 private:
  static Interval Subsampled(Interval pixels, int shift) {
    if (pixels.begin % (1 << shift) != 0)
      FailImage("AVIF", "its tiles have odd sizes");
    return {pixels.begin >> shift, (pixels.size + shift) >> shift};
  }

  bool Cover() const {
    if (std::ssize(tiles_) != rows_ * columns_) return false;
    const ImageSize tile = first().size;
    const auto spans = [](int64_t count, int64_t each, int64_t side) {
      return (count - 1) * each < side && side <= count * each;
    };
    return spans(rows_, tile.height, size_.height) &&
           spans(columns_, tile.width, size_.width) &&
           std::ranges::all_of(tiles_, [&](const HeifItem* other) {
             return other->size == tile;
           });
  }

  ImageSize size_;
  std::vector<const HeifItem*> tiles_;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
};

const HeifItem* AlphaOf(const HeifItem& item) {
  const auto found =
      std::ranges::find_if(item.auxiliaries, &HeifItem::is_alpha);
  return found != item.auxiliaries.end() ? *found : nullptr;
}

class AvifImage : public RasterImage {
 public:
  AvifImage(std::string_view bytes, ImageMode mode)
      : RasterImage("AVIF", mode), file_(bytes), color_(file_.primary()) {
    constexpr uint64_t kMonochrome = 0x10;
    if (mode == ImageMode::kRgba || mode == ImageMode::kUnchanged ||
        file_.primary().premultiplied)
      FindAlpha();
    samples().alpha = alpha_.has_value();
    if (!alpha_ &&
        (NumberAt(color_.first().av1_config, 2, 1) & kMonochrome) != 0)
      samples() = {ColorModel::kGrey, 1};
  }

  ImageSize size() const override { return file_.primary().size; }

  ImageSize TileSize() const override {
    const ImageSize color = color_.first().size;
    const ImageSize alpha = alpha_ ? alpha_->first().size : color;
    return {std::max(color.height, alpha.height),
            std::max(color.width, alpha.width)};
  }

  // The container's turn and mirror count, and not the EXIF data beside them.
  int Orientation() const override {
    constexpr std::array<std::array<int, 4>, 3> kCodes = {
        {{1, 8, 3, 6}, {4, 5, 2, 7}, {2, 7, 4, 5}}};
    const HeifItem& item = file_.primary();
    return kCodes[item.mirror_axis + 1][item.quarter_turns];
  }

  // A frame of one colour takes a few bytes at any size.
  bool Plausible() const override { return true; }

 private:
  // A grid's alpha is an item of its own, or else each tile has one.
  void FindAlpha() {
    const HeifItem& primary = file_.primary();
    if (const HeifItem* alpha = AlphaOf(primary)) {
      if (alpha->size != size()) FailDamaged("its alpha has another size");
      alpha_.emplace(*alpha);
    } else if (primary.type == "grid" && AlphaOf(color_.first()) != nullptr) {
      HeifItem grid = primary;
      for (const HeifItem*& tile : grid.tiles) {
        tile = AlphaOf(*tile);
        if (tile == nullptr) FailDamaged("only some of its tiles have alpha");
      }
      alpha_.emplace(grid);
    }
  }

  Pixels ReadSamples(const Region& region, BufferPool& pool) override {
    YuvImage image = color_.Decode(pool);
    // The container's description of the colours overrides the frames' own.
    std::string_view color = file_.primary().color;
    if (color.empty()) color = color_.first().color;
    if (!color.empty()) {
      const auto number = [color](uint64_t at, size_t size) {
        return static_cast<int>(NumberAt(color, at, size, ByteOrder::kBig));
      };
      image.format.primaries = number(0, 2);
      image.format.matrix = number(4, 2);
      image.format.full_range = number(6, 1) >= 0x80;
    }
    Pixels out = Pixels::Allocate(region.size(), samples().bytes(), pool);
    samples().colors == 1 ? LumaToChannel(image, region, out, 0)
                          : YuvToRgb(image, region, out);
    if (alpha_) {
      LumaToChannel(alpha_->Decode(pool), region, out, 3);
      if (file_.primary().premultiplied) Unpremultiply(out, samples());
    }
    return out;
  }

  HeifFile file_;
  AvifTiles color_;
  std::optional<AvifTiles> alpha_;
};

}  // namespace

std::unique_ptr<StoredImage> OpenAvif(std::string_view bytes, ImageMode mode) {
  return std::make_unique<AvifImage>(bytes, mode);
}

}  // namespace pipeline::internal
