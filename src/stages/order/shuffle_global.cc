// A global shuffle has no stage. It gives the source a key, and the source
// reads in that order.

#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/engine/op.h"
#include "src/engine/reorder/deferred_ops.h"

namespace pipeline {
namespace internal {
namespace {

class ShuffleGlobalOp : public RowOp {
 public:
  ShuffleGlobalOp(OpInfo info, OpPtr input, uint64_t seed)
      : RowOp(std::move(info), std::move(input), RowMapping::kOneToOne),
        seed_(seed) {
    ChangeTraits().order = {.random_draws = 1, .reorders = true};
    ChangeTraits().sharding.decides_assignment = true;
    const Op* obstacle = this->input().FindInLineage(
        [](const OpTraits& op) { return !op.order.random_access; });
    if (obstacle == nullptr) return;
    if (obstacle->inputs().empty()) {
      FailArgument(
          "A global shuffle needs a source that can give any record at "
          "once, which {} cannot. Use shuffle().",
          obstacle->info().label());
    }
    FailArgument(
        "A global shuffle decides the order in which the source is read, "
        "so it must come before {}.",
        obstacle->info().label());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    OpenArgs inner = args.WithoutShuffle(args.state);
    inner.order.global_key = RandomKey(seed_, args);
    return OpenInputAsOwn(inner);
  }

  std::string Arguments() const override {
    return fmt::format("seed={}", seed_);
  }

 private:
  uint64_t seed_;
};

const Factory kShuffleGlobalFactory("shuffle_global", [](CallReader& call) {
  return call.input().ShuffleGlobal({call.Get<uint64_t>("seed")}, call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::ShuffleGlobal(const ShuffleOptions& options,
                               const Location& at) const {
  return internal::MakeBeforeReads<internal::ShuffleGlobalOp>(
      "ShuffleGlobal", at, op_, internal::Drops::kAnything, options.seed);
}

}  // namespace pipeline
