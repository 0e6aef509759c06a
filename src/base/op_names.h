// The process-wide table that keeps op names apart. Thread-safe and fork-safe.

#ifndef PIPELINE_BASE_OP_NAMES_H_
#define PIPELINE_BASE_OP_NAMES_H_

#include <cstddef>
#include <memory>
#include <string>

namespace pipeline::internal {

struct OpName {
  std::string text;
  // No other op gets the name while this is held.
  std::shared_ptr<const void> lease;
};

// Returns the first free name of `base`, `base_1`, `base_2`, ... The table has
// one counter for each base. The counter of an op type lasts for the whole
// process. That of a `user_named` op is freed with its last lease.
OpName TakeOpName(const std::string& base, bool user_named);

// For tests.
size_t OpNameTableSize();

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_OP_NAMES_H_
