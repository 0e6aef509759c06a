// Lets a stage that only chooses rows go ahead of the stages before it that
// work on each row. Then its window holds paths and not files, and no work is
// done on rows that it leaves out.
//
// This happens while the Dataset is built. `read_file(...).shuffle(...)` makes
// the very ops that `shuffle(...).read_file(...)` makes, so nothing that runs,
// saves or restores a pipeline needs to know of it.

#ifndef PIPELINE_ENGINE_REORDER_DEFERRED_OPS_H_
#define PIPELINE_ENGINE_REORDER_DEFERRED_OPS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "src/engine/op.h"

namespace pipeline::internal {

// The rows that an op drops. Each value includes those before it.
enum class Drops : uint8_t { kNothing, kDamage, kAnything };

// An op that takes each row by itself, and so can be applied later instead.
class MovableOp {
 public:
  struct Mobility {
    Drops drops = Drops::kNothing;
    bool costly = false;  // As in Declaration.
    bool reads_files = false;
  };

  // Nothing if this one must stay where it is.
  virtual std::optional<Mobility> mobility() const = 0;
  // The same op, with the same arguments, on an input with the same fields.
  virtual OpPtr CopyOnto(OpInfo info, OpPtr input) const = 0;
  // What its input calls a scalar field, if it passes that on unchanged.
  virtual std::optional<std::string> NameInInput(
      const std::string& field) const = 0;

 protected:
  ~MovableOp() = default;
};

// The ops at the end of a Dataset that a new stage goes ahead of, perhaps none.
// They begin with one that reads files. If the stage goes by scalar numbers,
// they may also begin with a costly one.
class DeferredOps {
 public:
  // The stage gives the same result before ops that drop up to `drops`. It
  // looks at the values of `fields`, and of no other.
  DeferredOps(const OpPtr& last, Drops drops,
              std::vector<std::string> fields = {});

  bool empty() const { return ops_.empty(); }
  // What the stage is to be built on, and what its fields are called there.
  const OpPtr& input() const { return input_; }
  const std::vector<std::string>& fields() const { return fields_; }
  // Whether those are known to be scalar numbers, and there are any.
  bool by_numbers() const { return by_numbers_; }

  // Adds copies of the ops to the stage.
  Dataset ApplyTo(const Dataset& stage) const;

 private:
  OpPtr input_;
  std::vector<std::string> fields_;
  bool by_numbers_ = false;
  std::vector<OpPtr> ops_;
};

// MakeDataset() for a stage that looks at no values.
template <typename T, typename... Args>
Dataset MakeBeforeReads(std::string type, const Location& at,
                        const OpPtr& input, Drops drops, Args&&... args) {
  const DeferredOps deferred(input, drops);
  return deferred.ApplyTo(MakeDataset<T>(std::move(type), at, deferred.input(),
                                         std::forward<Args>(args)...));
}

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_REORDER_DEFERRED_OPS_H_
