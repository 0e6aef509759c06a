// What pipeline/filespec.h does not offer to users.

#ifndef PIPELINE_SHARDING_FILESPEC_H_
#define PIPELINE_SHARDING_FILESPEC_H_

#include <cstdint>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// Whether a spec that names a folder stands for the files below it. A URL of a
// folder ends in a slash.
enum class Folders : bool { kRefused, kOpened };

std::vector<FileInfo> ExpandSpecs(const Files& files, int64_t max_shards,
                                  Folders folders);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_FILESPEC_H_
