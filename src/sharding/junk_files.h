// What operating systems and file managers leave in folders and archives.

#ifndef PIPELINE_SHARDING_JUNK_FILES_H_
#define PIPELINE_SHARDING_JUNK_FILES_H_

#include <string_view>

namespace pipeline::internal {

// `name` has no folder: "Thumbs.db" or "__MACOSX", for example.
bool IsJunkFile(std::string_view name);

// Whether the path is of a hidden file, of junk, or inside a junk folder. Other
// hidden folders do not count: data is often packed from one, such as .cache.
bool IsJunkPath(std::string_view path);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_JUNK_FILES_H_
