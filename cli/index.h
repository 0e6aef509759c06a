// `infeed index`: builds ahead of time what a global shuffle reads through.

#ifndef PIPELINE_CLI_INDEX_H_
#define PIPELINE_CLI_INDEX_H_

#include <optional>

#include "cli/input.h"
#include "pipeline/index.h"

namespace pipeline::cli {

struct IndexingOptions {
  std::optional<int> threads;
};

IndexSummary Index(const Input& input, const IndexingOptions& options);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_INDEX_H_
