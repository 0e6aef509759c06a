// Works out which file a path in a manifest means. A manifest may be someone
// else's text, so with a root, nothing outside that is ever named.

#ifndef PIPELINE_FORMATS_FILES_PATH_RESOLVER_H_
#define PIPELINE_FORMATS_FILES_PATH_RESOLVER_H_

#include <string>
#include <string_view>

#include "src/data/block.h"

namespace pipeline::internal {

// An error that is the fault of one record's path, and so is damage. Any other
// error lies with the storage or the program.
class BadPath : public Error {
 public:
  using Error::Error;
};

// Immutable, so any thread may use it.
class PathResolver {
 public:
  // The manifest that a record came from. It is kept from one record to the
  // next, so that it is seldom looked up.
  struct Manifest {
    const Origin* origin = nullptr;
    int32_t file = 0;
    // Its folder. Empty if that is the working directory, or it is no file.
    std::string folder{};
  };

  // `root` is empty for none. Throws if it is a local path and no folder.
  explicit PathResolver(const std::string& root);

  bool has_root() const { return !root_.empty(); }
  // Empty unless the root is on the Hub.
  std::string commit() const;
  // With a root, that decides, whatever the path is.
  bool IsUrl(std::string_view path) const;

  // Sets `name` to the absolute path or the URL. Throws BadPath if the path is
  // refused, and FailedPrecondition if it could mean two files.
  void Resolve(std::string_view path, const Address& record, Manifest& manifest,
               std::string& name) const;

  // For a file that is not there. Throws BadPath, unless the cause is one that
  // all paths share. The message gives the cause if it can be told.
  [[noreturn]] void FailMissing(std::string_view path, const std::string& name,
                                const Address& record) const;

 private:
  void ResolveInFolder(std::string_view path, std::string& name) const;
  void ResolveInUrl(std::string_view path, std::string& name) const;
  void CheckUnambiguous(std::string_view path, const std::string& name,
                        const Manifest& manifest) const;
  void FindManifest(const Address& record, Manifest& manifest) const;
  [[noreturn]] void FailOutside(std::string_view path) const;

  // The folders end in a slash.
  std::string root_;       // Empty if there is none.
  std::string real_root_;  // The same with no links, or no secrets if a URL.
  std::string query_;      // Of a root that is a URL. Every file's URL gets it.
  bool root_is_url_ = false;
  std::string working_directory_;  // When the Dataset was built.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FILES_PATH_RESOLVER_H_
