// Noticing a program that makes a new Loader in each epoch, and so gets one
// order every time. Repeating a run on purpose looks the same, so this is only
// a warning.

#ifndef PIPELINE_LOADER_RERUN_H_
#define PIPELINE_LOADER_RERUN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// For a Loader's first pass. `pipeline` describes its ops, as a state does.
inline void WarnOfRerun(const Op& last, ShardSpec shard,
                        const std::vector<std::string>& pipeline,
                        Warnings& warnings) {
  const Op* op = last.FindInLineage(
      [](const OpTraits& each) { return each.order.reorders; });
  if (op == nullptr) return;
  uint64_t pass = Hash(
      {static_cast<uint64_t>(shard.rank), static_cast<uint64_t>(shard.world)});
  for (const std::string& step : pipeline) pass = HashBytes(step, pass);
  if (!op->NoteRerun(pass)) return;
  warnings.Add(
      "rerun",
      fmt::format(
          "This pass repeats the order of {} that the one before had, since "
          "a new Loader, like a loop over a Dataset, starts at epoch 0. Make "
          "one Loader and loop over it in each epoch, or call set_epoch().",
          op->info().name));
}

}  // namespace pipeline::internal

#endif  // PIPELINE_LOADER_RERUN_H_
