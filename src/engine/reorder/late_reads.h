// Large records that are read only when their batch is filled.
//
// A record that waits in a shuffle's window leaves the CPU's caches, so its
// bytes would go to memory and back before they are padded. If nothing looks at
// them before the batch's task does, a source may give only each record's place
// and size. That task then reads it, and pads it from the cache.
//
// The source does so only for records that are in the page cache, since a disk
// or a server is best read ahead and in order. That must not change the output.
// So a record that could have been left unread is never found damaged early: it
// is then left unread, and fails in its batch.

#ifndef PIPELINE_ENGINE_REORDER_LATE_READS_H_
#define PIPELINE_ENGINE_REORDER_LATE_READS_H_

#include "src/engine/op.h"

namespace pipeline::internal {

// An op that can leave records unread, if OpenArgs::downstream.reads_late names
// it.
class LateSource {
 public:
  // The source whose rows `op` gives, if the ops in between only order them.
  static const LateSource* Behind(const Op& op) {
    const OpTraits& traits = op.traits();
    if (traits.order.is_shuffle || traits.sharding.is_shard ||
        traits.passes.repeats)
      return Behind(op.input());
    return dynamic_cast<const LateSource*>(&op);
  }

  // For a task. Reads the unread rows. The block then ends at its first failed
  // row, if it has one.
  virtual void ReadLate(Block& block, Context& context) const = 0;

 protected:
  ~LateSource() = default;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_REORDER_LATE_READS_H_
