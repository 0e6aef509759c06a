// An Op describes one step of a Dataset; a Stage is that step during a pass.
//
// Saving and restoring are part of being a stage: each block that it gives has
// a Cursor, and Op::Open() takes what a cursor saved.

#ifndef PIPELINE_RUNTIME_OP_H_
#define PIPELINE_RUNTIME_OP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "src/core/block.h"
#include "src/core/op_info.h"
#include "src/runtime/context.h"

namespace pipeline::internal {

// Only the driver calls a stage. It decides what goes where, leaves work on
// payloads to tasks, and never waits.
class Stage {
 public:
  virtual ~Stage() = default;
  // Some rows, or null. Unless done(), null means that it must be asked again
  // after the context's next event.
  virtual BlockPtr Next() = 0;
  virtual bool done() const = 0;
};

struct OpenArgs {
  Context& context;
  const StageState& state;
  // From a shuffle downstream: the source should mix its files with this key.
  std::optional<uint64_t> mix_key{};
};

class Op;
using OpPtr = std::shared_ptr<const Op>;

// Immutable. A constructor checks its arguments against the input's fields.
class Op {
 public:
  virtual ~Op() = default;

  // Starts no work, and throws only if the state is damaged.
  virtual std::unique_ptr<Stage> Open(const OpenArgs& args) const = 0;
  // Everything that decides the output. A saved state must match it.
  virtual std::string Arguments() const = 0;
  virtual bool IsRandom() const { return false; }

  const OpInfo& info() const { return info_; }
  // Null for a source.
  const OpPtr& input() const { return input_; }
  const SchemaPtr& schema() const { return schema_; }

 protected:
  Op(OpInfo info, OpPtr input)
      : info_(std::move(info)),
        input_(std::move(input)),
        schema_(input_ ? input_->schema() : nullptr) {
    if (input_) info_.inputs = {input_->info().name};
  }

  // Throws InvalidArgument if two fields have one name.
  void SetSchema(Schema schema);

 private:
  OpInfo info_;
  OpPtr input_;
  SchemaPtr schema_;
};

// Makes a `T(info, args...)`, blaming it for what its constructor throws.
template <typename T, typename... Args>
Dataset MakeDataset(std::string type, const Location& at, Args&&... args) {
  const OpInfo info = OpInfo::Create(std::move(type), at);
  return info.Blaming([&] {
    return Dataset(
        std::make_shared<const T>(info, std::forward<Args>(args)...));
  });
}

// Throws InvalidArgument, listing the fields, if there is no such field.
size_t FieldIndex(const Schema& schema, std::string_view name);
// Also if it is not a scalar string.
size_t BytesFieldIndex(const Schema& schema, std::string_view name);
// "'tokens': int64[-1]".
std::string FieldString(const Field& field);

// A stage as seen from downstream, where an exception must not overtake the
// rows before it: it becomes a last block, of one tombstone.
class Input {
 public:
  Input(const Op& op, const OpenArgs& args) : op_(&op), stage_(op.Open(args)) {}

  BlockPtr Next();
  bool done() const { return failed_ || stage_->done(); }

 private:
  const Op* op_;
  std::unique_ptr<Stage> stage_;
  bool failed_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_RUNTIME_OP_H_
