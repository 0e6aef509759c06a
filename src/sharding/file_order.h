// The order in which a source visits its files, and what identifies them.

#ifndef PIPELINE_SHARDING_FILE_ORDER_H_
#define PIPELINE_SHARDING_FILE_ORDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::internal {

// The indices 0 to count - 1, permuted if there is a key.
std::vector<int64_t> FileOrder(size_t count, std::optional<uint64_t> key);

// Counts and hashes of the sizes, and of the names below their common folder,
// so that the same data in another place has the same description.
std::string DescribeFiles(const std::vector<FileInfo>& files);

}  // namespace pipeline::internal

#endif  // PIPELINE_SHARDING_FILE_ORDER_H_
