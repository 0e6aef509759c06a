// The folders that some files lie in, as the classes of those files.

#ifndef PIPELINE_FORMATS_FILES_CLASS_FOLDERS_H_
#define PIPELINE_FORMATS_FILES_CLASS_FOLDERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// For each file, the index of the nearest folder above it that is one of
// `classes`, or of FindClasses() if there are none. `specs` are what the files
// were named by.
std::vector<int64_t> ClassLabels(const Files& specs,
                                 const std::vector<FileInfo>& files,
                                 const std::vector<std::string>& classes);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FILES_CLASS_FOLDERS_H_
