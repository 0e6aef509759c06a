// What a person is shown of a Dataset. None of it may decide any output. This
// is not part of the public API.

#ifndef PIPELINE_INTERNAL_OVERVIEW_H_
#define PIPELINE_INTERNAL_OVERVIEW_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::internal {

struct FileSummary {
  std::string first{};  // Its name, without a URL's secrets.
  int64_t files = 0;
  int64_t bytes = 0;
};

// The files of the dataset's first source, which may have none.
FileSummary SummarizeFiles(const Dataset& dataset);

// The elements in a pass, if that is known without reading anything.
std::optional<int64_t> LengthOf(const Dataset& dataset);

// Likewise, but it also reads the indexes that exist, and builds none. It gives
// the length for the dataset's own rank, or else for each rank. Empty if one is
// not known.
std::vector<int64_t> LengthsFromIndexes(const Dataset& dataset,
                                        bool of_each_rank);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_OVERVIEW_H_
