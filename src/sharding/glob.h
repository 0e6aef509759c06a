// Shell-style patterns over paths and URLs, matched byte by byte.

#ifndef PIPELINE_SHARDING_GLOB_H_
#define PIPELINE_SHARDING_GLOB_H_

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

bool HasWildcard(std::string_view pattern);
// A pattern that matches only `text`.
std::string EscapeGlob(std::string_view text);

// kHidden is a shell's rule: wildcards skip leading dots and junk files, and **
// spans any number of folders. kMatched is TensorFlow's: wildcards match
// everything, and ** is the same as *.
enum class Dots : bool { kHidden, kMatched };

// The matching files and folders, sorted, each once. A folder that cannot be
// listed is an error, since files in it would be lost in silence.
std::vector<std::string> Glob(std::string_view pattern, Dots dots);
// The same for URLs, from one listing. A store has no folders.
std::vector<FileInfo> GlobUrls(std::string_view pattern, Dots dots);

// Whether Glob() would give this path, with Dots::kHidden, if it existed.
bool GlobMatches(std::string_view pattern, std::string_view path);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_GLOB_H_
