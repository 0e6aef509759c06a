// The first frame, on a canvas of the animation's size.

#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <new>

#include "src/media/bytes.h"
#include "src/media/raster.h"

namespace pipeline::internal {
namespace {

class GifImage : public RasterImage {
 public:
  GifImage(std::string_view bytes, ImageMode mode)
      : RasterImage("GIF", mode), bytes_(bytes), unread_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, &OnRead, &error));
    if (!gif_) FailGif(error);
    FindFrame();
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width <= 0 || frame.Height <= 0)
      FailDamaged("its first frame has no pixels");
    frame_ = {{frame.Top, frame.Height}, {frame.Left, frame.Width}};
    ReadPalette(frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap);
  }

  // A frame that reaches beyond the canvas enlarges it, as in Pillow.
  ImageSize size() const override {
    return {std::max<int64_t>(gif_->SHeight, frame_.rows.end()),
            std::max<int64_t>(gif_->SWidth, frame_.columns.end())};
  }

  bool Plausible() const override {
    return frame_.rows.size * frame_.columns.size / kBestLzwRatio <=
           bytes_.size();
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  Pixels ReadSamples(const Region& region, BufferPool& pool) override {
    const Pixels canvas = Pixels::Allocate(size(), 1, pool);
    std::memset(canvas.data, std::max(transparent_, 0),
                canvas.stride * canvas.size.height);
    const Pixels frame = canvas.Part(frame_);
    const auto read_rows = [&](int64_t first, int64_t step) {
      for (int64_t y = first; y < frame.size.height; y += step)
        Check(DGifGetLine(gif_.get(), frame.row(y), gif_->Image.Width));
    };
    if (gif_->Image.Interlace) {
      read_rows(0, 8);
      for (const int64_t step : {8, 4, 2}) read_rows(step / 2, step);
    } else {
      read_rows(0, 1);
    }
    CheckLaterFrames();
    return canvas.Part(region);
  }

  void FindFrame() {
    while (true) {
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      const int status = DGifGetRecordType(gif_.get(), &type);
      // Some writers leave stray bytes between blocks.
      if (status == GIF_ERROR && gif_->Error == D_GIF_ERR_WRONG_RECORD)
        continue;
      Check(status);
      if (type == TERMINATE_RECORD_TYPE) FailDamaged("it has no frame");
      if (type == IMAGE_DESC_RECORD_TYPE)
        return Check(DGifGetImageDesc(gif_.get()));
      int code = 0;
      GifByteType* block = nullptr;  // Its size, and then its bytes.
      Check(DGifGetExtension(gif_.get(), &code, &block));
      GraphicsControlBlock control{};
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        transparent_ = control.TransparentColor;
      while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
    }
  }

  void ReadPalette(const ColorMapObject* colors) {
    samples() = {ColorModel::kPalette, 1};
    if (colors != nullptr) {
      palette().fill({0, 0, 0, 255});
      for (int i = 0; i < colors->ColorCount; ++i) {
        const GifColorType& color = colors->Colors[i];
        palette()[i] = {color.Red, color.Green, color.Blue, 255};
      }
    }
    if (transparent_ >= 0) palette()[transparent_][3] = 0;
  }

  // Steps over them, to find a cut. Only the end marker may be missing.
  void CheckLaterFrames() const {
    uint64_t at = 0;
    while (at < unread_.size() && (unread_[at] == '!' || unread_[at] == ',')) {
      if (unread_[at] == '!') {
        at += 2;
      } else {
        const uint64_t flags = NumberAt(unread_, at + 9, 1);
        at += 11 + ((flags & 0x80) != 0 ? 6 << (flags & 7) : 0);
      }
      for (uint64_t size = 1; size > 0; at += 1 + size) {
        if (at >= unread_.size()) FailDamaged(kImageCutShort);
        size = NumberAt(unread_, at, 1);
      }
    }
  }

  static int OnRead(GifFileType* gif, GifByteType* out, int size) {
    auto& self = *static_cast<GifImage*>(gif->UserData);
    const size_t count = self.unread_.copy(reinterpret_cast<char*>(out), size);
    self.unread_.remove_prefix(count);
    self.ran_out_ |= count < static_cast<size_t>(size);
    return static_cast<int>(count);
  }

  void Check(int status) const {
    if (status == GIF_ERROR || ran_out_) FailGif(gif_->Error);
  }

  [[noreturn]] void FailGif(int error) const {
    if (ran_out_) FailDamaged(kImageCutShort);
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    FailDamaged("its data is damaged");
  }

  std::string_view bytes_;
  std::string_view unread_;
  bool ran_out_ = false;
  std::unique_ptr<GifFileType, Closer> gif_;
  Region frame_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

std::unique_ptr<StoredImage> OpenGif(std::string_view bytes, ImageMode mode) {
  return std::make_unique<GifImage>(bytes, mode);
}

}  // namespace pipeline::internal
