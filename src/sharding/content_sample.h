// Hashes a few bytes of a few files, so that a state detects data that was
// rewritten with the same names and sizes. This is part of the state's format.

#ifndef PIPELINE_SHARDING_CONTENT_SAMPLE_H_
#define PIPELINE_SHARDING_CONTENT_SAMPLE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// Samples up to four of `files` files. `locate` returns the file at an index,
// with a name that can be opened.
std::vector<int64_t> SampleContents(
    int64_t files, const std::function<FileInfo(int64_t)>& locate);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_CONTENT_SAMPLE_H_
