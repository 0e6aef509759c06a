// What operating systems and file managers leave in folders and archives.

#ifndef PIPELINE_SHARDING_JUNK_FILES_H_
#define PIPELINE_SHARDING_JUNK_FILES_H_

#include <string_view>

namespace pipeline::internal {

// Of one file's or folder's own name, such as "Thumbs.db" or "__MACOSX".
bool IsJunkFile(std::string_view name);

// Whether a listed path is of a hidden file, of litter, or inside litter. Other
// hidden folders do not count: data is often packed from one, such as .cache.
bool IsJunkPath(std::string_view path);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_JUNK_FILES_H_
