// The indexes of record offsets that Dataset::ShuffleGlobal() reads through.
// docs/formats.md says where they are kept. Safe across threads and processes.

#ifndef PIPELINE_INDEX_H_
#define PIPELINE_INDEX_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "pipeline/dataset.h"

namespace pipeline {

struct IndexOptions {
  std::optional<int> threads{};  // By default, DefaultThreads().
  // Gets the bytes of the files that are done, and of all. It may throw to
  // stop. Called on the caller's thread, a few times a second.
  std::function<void(int64_t done, int64_t total)> on_progress{};
};

struct IndexSummary {
  int64_t files = 0;
  int64_t files_indexed = 0;  // The others had a fresh index, or need none.
  int64_t records = 0;
  int64_t index_bytes = 0;
};

// Builds now what is missing or stale for the dataset's sources, which a Loader
// would otherwise do on first use.
IndexSummary BuildIndex(const Dataset& dataset,
                        const IndexOptions& options = {});

}  // namespace pipeline

#endif  // PIPELINE_INDEX_H_
