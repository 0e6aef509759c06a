// What the engine knows of doing work in other processes. src/workers/ has the
// rest.

#ifndef PIPELINE_ENGINE_PLACEMENT_H_
#define PIPELINE_ENGINE_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "src/engine/op.h"

namespace pipeline::internal {

// An op that can be applied to a block of rows anywhere, with no stage.
class PortableOp {
 public:
  struct Portability {
    // It is costly enough to be sent to another machine.
    bool worth_sending = false;
    // If not null: why it cannot be sent, and what would serve.
    const char* obstacle = nullptr;
    // It is a callback, whose state wraps its input's.
    bool is_callback = false;
    size_t group_size = 1;  // The records of one call.
    // It needs the first good record of the pass. See FindSample().
    bool infers = false;
  };

  // All that decides the output, but for the rows.
  struct ApplyArgs {
    int64_t epoch = 0;
    bool skips_errors = false;
    uint64_t key = 0;  // From PassKey().
    // The first group's results that were given before a restore.
    size_t given = 0;
    SchemaPtr fields{};  // Of its results, or null if none has shown them.
    const Block* sample = nullptr;  // The row that FindSample() found.
    // Asked before each call of a callback. False ends the block there.
    std::function<bool(const Address&)> proceed{};
  };

  virtual Portability portability() const = 0;
  // Its input, unless it also does the work of the ops just before it.
  virtual const Op& feeder() const = 0;
  virtual uint64_t PassKey(const OpenArgs& /*args*/) const { return 0; }
  // If it infers: the block's first row that it can infer from.
  virtual std::optional<size_t> FindSample(const Block& /*block*/) const {
    return std::nullopt;
  }
  // Changes rows of feeder() into its own. Errors become tombstones. Each row
  // keeps the address of the row that it came from, but for `copy`.
  virtual void ApplyTo(Block& block, const ApplyArgs& args,
                       Context& context) const = 0;

 protected:
  ~PortableOp() = default;
};

// Which of a Loader's ops run on workers.
class Placement {
 public:
  virtual ~Placement() = default;
  virtual bool Has(const Op& op) const = 0;
  // For an op that it has: a stage that gives what the op's own would.
  virtual std::unique_ptr<Stage> Open(const Op& op,
                                      const OpenArgs& args) const = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_PLACEMENT_H_
