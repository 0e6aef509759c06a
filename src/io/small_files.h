// Reads small local files whole, with the fewest system calls: open, one read,
// a check that the file is unchanged, and close. It is only for files that are
// as expected. The caller opens any other as an InputFile, which says what is
// wrong. Not thread-safe.

#ifndef PIPELINE_IO_SMALL_FILES_H_
#define PIPELINE_IO_SMALL_FILES_H_

#include <optional>
#include <string>
#include <string_view>

#include "pipeline/filespec.h"
#include "src/io/descriptor.h"

namespace pipeline::internal {

class SmallFiles {
 public:
  // Relative names are in the folder `base`, which ends with a slash.
  explicit SmallFiles(std::string_view base) : base_(base) {}

  // Copies the file to `out`, which has room for its size. False if that fails,
  // or the file is no longer as `file` says. `file` must outlive this.
  // `next` is the name that will be read next, if any.
  bool Read(const FileInfo& file, std::string_view next, char* out);

 private:
  int Open(const std::string& name, std::string_view next);
  const char* Absolute(std::string_view name);

  std::string_view base_;
  // Resolving a path costs more than opening the file, so neighbours in one
  // folder share a descriptor of it.
  std::string_view folder_name_;
  std::optional<Descriptor> folder_;
  std::string path_;  // Scratch.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_SMALL_FILES_H_
