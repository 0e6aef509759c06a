#include "src/media/tiff/tiff_file.h"

#include <cstdio>
#include <new>

#include "pipeline/printable.h"
#include "src/media/bytes.h"
#include "src/media/image_formats.h"

namespace pipeline::internal {

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
      TIFFOpenOptionsAlloc(), &TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), &OnError, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), &OnWarning, this);
  // With "m" it maps nothing, so OnRead() sees every read beyond the end.
  tiff_.reset(TIFFClientOpenExt(
      "TIFF", "rm", this, &OnRead,
      [](void*, void*, tmsize_t) -> tmsize_t { return -1; }, &OnSeek,
      [](void*) { return 0; },
      [](void* self) -> toff_t { return Of(self).bytes(); }, nullptr, nullptr,
      options.get()));
  if (tiff_) error_ = {};  // It was about a tag that libtiff can do without.
  Check(tiff_ != nullptr);
  CheckExtents();
}

void TiffFile::CheckExtents() const {
  const uint32_t count = TIFFIsTiled(get()) != 0 ? TIFFNumberOfTiles(get())
                                                 : TIFFNumberOfStrips(get());
  for (uint32_t i = 0; i < count; ++i) {
    const uint64_t size = TIFFGetStrileByteCount(get(), i);
    if (size == 0) FailImage("TIFF", "one of its strips or tiles is missing");
    if (BytesAt(bytes_, TIFFGetStrileOffset(get(), i)).size() < size)
      FailImage("TIFF", kImageCutShort);
  }
}

void TiffFile::Check(bool succeeded) const {
  if (ran_out_) FailImage("TIFF", kImageCutShort);
  std::string_view cause = error_.data();
  if (cause.ends_with('.')) cause.remove_suffix(1);
  if (!cause.empty()) FailImage("TIFF", Escaped(cause));
  if (!succeeded) FailImage("TIFF", "its data is damaged");
}

tmsize_t TiffFile::OnRead(void* self, void* out, tmsize_t size) {
  TiffFile& file = Of(self);
  const auto count = static_cast<tmsize_t>(
      BytesAt(file.bytes_, file.at_).copy(static_cast<char*>(out), size));
  file.at_ += count;
  file.ran_out_ |= count < size;
  return count;
}

toff_t TiffFile::OnSeek(void* self, toff_t offset, int whence) {
  TiffFile& file = Of(self);
  if (whence == SEEK_CUR) offset += file.at_;
  if (whence == SEEK_END) offset += file.bytes();
  return file.at_ = offset;
}

// Each returns 1, so that libtiff does not go on to print it.
int TiffFile::OnError(TIFF* /*tiff*/, void* self, const char* /*module*/,
                      const char* format, va_list arguments) {
  auto& error = Of(self).error_;
  if (error[0] == 0)
    std::vsnprintf(error.data(), error.size(), format, arguments);
  return 1;
}

// The JPEG and fax decoders fill in what is missing, and only warn.
int TiffFile::OnWarning(TIFF* tiff, void* self, const char* module,
                        const char* format, va_list arguments) {
  const std::string_view from = module != nullptr ? module : "";
  const std::string_view text = format;
  if (from == "JPEGLib" || from == "LibJpeg" || from.starts_with("Fax") ||
      text.starts_with("Improper JPEG"))
    return OnError(tiff, self, module, format, arguments);
  if (text.starts_with("Sum of Photometric"))
    Of(self).undeclared_samples_ = true;
  return 1;
}

}  // namespace pipeline::internal
