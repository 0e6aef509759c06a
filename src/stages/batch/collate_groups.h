// Batches whose rows are chosen before they are read or decoded.
//
// `read_file(...).decode_audio(...).batch_by_length("duration", ...)` becomes
//
//   BatchByLength -> ReadFile -> DecodeAudio -> Collate
//
// The first op then only puts the rows in order, and follows each batch's with
// an end marker. A marker is a tombstone, so the stages in between pass it on
// in its place. Collate pads the rows before each marker, and takes the
// marker's position, which is that of every stage after the whole batch.

#ifndef PIPELINE_STAGES_BATCH_COLLATE_GROUPS_H_
#define PIPELINE_STAGES_BATCH_COLLATE_GROUPS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "pipeline/batching.h"
#include "src/stages/batch/regroup.h"

namespace pipeline::internal {

// The rows and their end marker. `size` is as in BatchFrame. They are all good
// rows, or else all damaged ones, on their way to a skip_errors.
Block MarkedGroup(std::span<const RowRef> rows, size_t size);

struct CollateSpec {
  BatchOptions options;
  int64_t size = -1;        // As in BatchLayout::Spec.
  size_t padding_rows = 1;  // Of a batch that Even::kPad sends.
};

// `at` is that of the op which marked the groups.
Dataset CollateGroups(const Dataset& rows, CollateSpec spec,
                      const Location& at);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_BATCH_COLLATE_GROUPS_H_
