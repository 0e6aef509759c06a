// Whether the files that a glob matches can be the data that was meant.

#ifndef PIPELINE_SHARDING_MATCHES_H_
#define PIPELINE_SHARDING_MATCHES_H_

#include <span>
#include <string_view>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// Throws if one of the files, which are sorted by name, is an unfinished
// download or a copy of another, or if names like "train-00003-of-00016" show
// that a shard is missing or that there are two sets.
void CheckMatches(std::string_view pattern, std::span<const FileInfo> files);

// Throws if aria2, which writes under the final name, is at work on one of
// these local files. It looks only at large ones.
void CheckNoneIsDownloading(std::span<const FileInfo> files);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_MATCHES_H_
