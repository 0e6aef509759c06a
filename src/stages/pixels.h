// What RandomFlip and Normalize ask of their input.

#ifndef PIPELINE_STAGES_PIXELS_H_
#define PIPELINE_STAGES_PIXELS_H_

#include <string>

#include "src/core/fail.h"
#include "src/runtime/transform.h"

namespace pipeline::internal {

inline bool HasImageRank(const Field& field) {
  return field.shape.size() == 2 || field.shape.size() == 3;
}

// The name of the op that made the input's rows batches, or nothing.
inline std::string BatchingBefore(const Op& input) {
  const Op* op = &input;
  while (op->OnlyForwards() || dynamic_cast<const Transform*>(op) != nullptr) {
    op = &op->input();
  }
  return op->Regroups() ? op->info().name : "";
}

// A batch of grey images would pass for one image in colour.
inline void RefuseBatches(const std::string& batching) {
  if (batching.empty()) return;
  FailArgument("This works on single images, so it must come before {}.",
               batching);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_PIXELS_H_
