// Sizes and versions of many local files at once.

#ifndef PIPELINE_IO_REGULAR_FILES_H_
#define PIPELINE_IO_REGULAR_FILES_H_

#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// One for each name, in order. What is not plainly a local regular file gets
// kUnknownSize, and is left to the caller to look into.
std::vector<FileInfo> FindRegularFiles(std::vector<std::string> names);

}  // namespace pipeline::internal

#endif  // PIPELINE_IO_REGULAR_FILES_H_
