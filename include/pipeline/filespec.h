// Names for sets of files. All functions are thread-safe.

#ifndef PIPELINE_FILESPEC_H_
#define PIPELINE_FILESPEC_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/source_options.h"

namespace pipeline {

// "basename-00003-of-00016".
std::string ShardedFilename(std::string_view basename, int32_t shard,
                            int32_t num_shards);
// "basename-?????-of-00016": a glob that matches every shard, with the
// basename's own wildcards escaped.
std::string ShardedFilespec(std::string_view basename, int32_t num_shards);

// One or more strings that name files.
class Files {
 public:
  // NOLINTBEGIN(google-explicit-constructor): stands for any of these.
  Files(const char* spec) : specs_{spec} {}
  Files(std::string spec) : specs_{std::move(spec)} {}
  Files(std::vector<std::string> specs) : specs_(std::move(specs)) {}
  Files(std::initializer_list<std::string> specs) : specs_(specs) {}
  // NOLINTEND(google-explicit-constructor)

  const std::vector<std::string>& specs() const { return specs_; }

 private:
  std::vector<std::string> specs_;
};

// TensorFlow's op: the files and folders that match each glob, sorted
// together. Wildcards match leading dots, and no match is no error.
std::vector<std::string> MatchingFiles(const Files& patterns);

struct FileInfo {
  std::string name;
  int64_t size = 0;
  // Text that changes when the contents do: a time of modification, or an ETag.
  std::string version{};
};

// The name as errors, keys and states show it: a URL loses its password and its
// query, which may hold a signature. Other names are unchanged.
std::string RedactUrl(std::string_view name);

// The glob for all that lies below `spec`, if that names a folder. The URL of a
// folder ends in a slash.
std::optional<std::string> FolderGlob(const std::string& spec);

// The files that a Dataset would read, in order. Each spec is a path or URL, a
// glob, `name@16`, `name@16.ext`, or has braces: `{000..127}` or `{a,b}`. A
// glob's matches are sorted, and leave out folders, names that begin with a
// dot, and litter such as Thumbs.db. Throws NotFound, naming it, for a missing
// file or shard or a glob with no match, and FailedPrecondition if a glob
// matches an unfinished download, a file and its copy, or two sets of shards.
// A spec that stands for over `max_shards` names is a ResourceExhausted.
std::vector<FileInfo> ExpandFiles(
    const Files& files, int64_t max_shards = SourceOptions{}.max_shards);

}  // namespace pipeline

#endif  // PIPELINE_FILESPEC_H_
