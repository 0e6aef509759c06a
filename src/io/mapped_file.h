// A local file's bytes, mapped for reading.

#ifndef PIPELINE_IO_MAPPED_FILE_H_
#define PIPELINE_IO_MAPPED_FILE_H_

#include <string>
#include <string_view>

namespace pipeline::internal {

class MappedFile {
 public:
  // A file that cannot be mapped, for whatever reason, has no bytes.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_MAPPED_FILE_H_
