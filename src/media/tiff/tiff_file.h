// libtiff's handle for a file in memory, with its reports turned into errors.

#ifndef PIPELINE_MEDIA_TIFF_TIFF_FILE_H_
#define PIPELINE_MEDIA_TIFF_TIFF_FILE_H_

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <memory>
#include <string_view>

namespace pipeline::internal {

class TiffFile {
 public:
  // Reads the tags of the first page, and checks that its data is all there.
  explicit TiffFile(std::string_view bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }
  uint64_t bytes() const { return bytes_.size(); }
  // Whether there are more samples than colours, and no tag says what they are.
  bool has_undeclared_samples() const { return undeclared_samples_; }

  // `Value` must be the type that libtiff has for the tag.
  template <typename Value>
  Value Tag(uint32_t tag, Value absent = 0) const {
    TIFFGetField(get(), tag, &absent);
    return absent;
  }

  // Throws DataLoss unless a call `succeeded` and reported no lost pixels.
  void Check(bool succeeded) const;

 private:
  static TiffFile& Of(void* self) { return *static_cast<TiffFile*>(self); }
  static tmsize_t OnRead(void* self, void* out, tmsize_t size);
  static toff_t OnSeek(void* self, toff_t offset, int whence);
  static int OnError(TIFF* tiff, void* self, const char* module,
                     const char* format, va_list arguments);
  static int OnWarning(TIFF* tiff, void* self, const char* module,
                       const char* format, va_list arguments);

  void CheckExtents() const;

  std::string_view bytes_;
  uint64_t at_ = 0;
  bool ran_out_ = false;
  bool undeclared_samples_ = false;
  std::array<char, 160> error_{};  // The first that was reported.
  // Last, since closing it may report.
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, &TIFFClose};
};

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_TIFF_TIFF_FILE_H_
