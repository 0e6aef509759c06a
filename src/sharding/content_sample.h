// A few bytes of a few files, by which a state knows data that was written anew
// under the same names and sizes. It is part of the state's format.

#ifndef PIPELINE_SHARDING_CONTENT_SAMPLE_H_
#define PIPELINE_SHARDING_CONTENT_SAMPLE_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// For OpTraits::Source, of up to four of so many files. `locate` gives one,
// with the name under which it can be opened.
std::vector<int64_t> SampleContents(
    int64_t files, const std::function<FileInfo(int64_t)>& locate);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_CONTENT_SAMPLE_H_
