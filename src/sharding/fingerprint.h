// What identifies a set of files, wherever it has been moved.

#ifndef PIPELINE_SHARDING_FINGERPRINT_H_
#define PIPELINE_SHARDING_FINGERPRINT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// With its last slash, or empty.
std::string CommonFolder(const std::vector<FileInfo>& files);
// Of the names below that folder.
uint64_t HashNames(const std::vector<FileInfo>& files);
// Counts, that hash, and a hash of the sizes.
std::string DescribeFiles(const std::vector<FileInfo>& files);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_FINGERPRINT_H_
