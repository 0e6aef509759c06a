// Gives the rows of several inputs one schema.

#ifndef PIPELINE_STAGES_ORDER_COMMON_FIELDS_H_
#define PIPELINE_STAGES_ORDER_COMMON_FIELDS_H_

#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

// Throws InvalidArgument if there are none.
std::vector<OpPtr> OpsOf(const std::vector<Dataset>& datasets);

class CommonFields {
 public:
  // Throws InvalidArgument if the inputs whose fields are known disagree.
  explicit CommonFields(const std::vector<OpPtr>& inputs);

  // Null until it is known.
  const SchemaPtr& schema() const { return schema_; }
  // Throws InvalidArgument if the block's fields disagree.
  Block Conform(Block block);

 private:
  SchemaPtr schema_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_ORDER_COMMON_FIELDS_H_
