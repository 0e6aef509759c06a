// The op that runs a Transform. A run of such ops is fused into one task for
// each block, so that the data stays in the cache.

#ifndef PIPELINE_ENGINE_TRANSFORM_OP_H_
#define PIPELINE_ENGINE_TRANSFORM_OP_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "src/engine/arguments.h"
#include "src/engine/per_schema.h"
#include "src/engine/placement.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/transform.h"

namespace pipeline::internal {

// A transform's class and arguments, without their types.
struct TransformSpec {
  // Fills in the declaration, and returns the arguments' text.
  std::function<std::string(Declaration&)> declare;
  std::function<std::shared_ptr<Transform>(TransformSetup&)> make;
  // Makes an op of the right class. Without it, the op is never moved.
  OpPtr (*make_op)(OpInfo, OpPtr, TransformSpec) = nullptr;
};

class TransformOp : public RowOp, public MovableOp, public PortableOp {
 public:
  TransformOp(OpInfo info, OpPtr input, TransformSpec spec);

  // The op, if it is a transform that can run in the task of a later stage: it
  // keeps each row in its place, and needs nothing from the driver. Else null.
  static const TransformOp* IfFusable(const Op& op);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override { return declared_.upgrade; }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override;

  std::optional<Mobility> mobility() const override;
  OpPtr CopyOnto(OpInfo info, OpPtr input) const override {
    return spec_.make_op(std::move(info), std::move(input), spec_);
  }
  std::optional<std::string> NameInInput(
      const std::string& field) const override;

  Portability portability() const override;
  const Op& feeder() const override { return input(); }
  std::optional<size_t> FindSample(const Block& block) const override;
  void ApplyTo(Block& block, const ApplyArgs& args,
               Context& context) const override;

  // Takes rows of feeder(), and may leave work deferred. It does not throw, but
  // fails the rows.
  virtual void Apply(Block& block, Context& pass, int64_t epoch) const;
  // Likewise, with a transform from Infer(), or else null.
  void Apply(Block& block, TransformContext& context,
             const Transform* inferred) const;
  // For a transform that infers. It leaves no work deferred.
  void ApplyInferred(Block& block, Context& pass, int64_t epoch,
                     const Transform* inferred) const;

  // The transform that the block's first good record makes, or null.
  std::shared_ptr<const Transform> Infer(const Block& block) const;
  bool Infers() const {
    return declared_.infers != Declaration::Infers::kNothing;
  }
  bool IsCostly() const { return declared_.costly; }
  bool IsWorthSending() const { return IsCostly() || declared_.worth_sending; }
  // Adds what it asks of the ops upstream.
  void Ask(OpenArgs& args) const;
  bool IsDeferrable() const {
    return made_->known() != nullptr && made_->known()->IsDeferrable();
  }
  uint64_t KeyFor(int64_t epoch) const {
    return Hash({ordinal_, static_cast<uint64_t>(epoch)});
  }

 protected:
  const std::string& field() const { return declared_.field; }
  const std::string& to() const { return declared_.to; }
  std::shared_ptr<const Transform> TransformFor(const SchemaPtr& input) const {
    return made_->For(input);
  }

 private:
  std::shared_ptr<const Transform> Make(TransformSetup setup) const;

  TransformSpec spec_;
  Declaration declared_;
  std::string arguments_;
  uint64_t ordinal_ = 0;
  std::optional<PerSchema<Transform>> made_;
};

// `type` is for a class that stands behind several.
template <typename T>
Dataset MakeTransform(const Dataset& input, typename T::Arguments arguments,
                      const Location& at, std::string type = T::kType) {
  const auto shared =
      std::make_shared<const typename T::Arguments>(std::move(arguments));
  const auto declare = [shared]([[maybe_unused]] Declaration& declaration) {
    if constexpr (requires { T::Declare(*shared, declaration); })
      T::Declare(*shared, declaration);
    if constexpr (requires { T::Describe(*shared); }) {
      return T::Describe(*shared);
    } else {
      return DescribeArguments(*shared);
    }
  };
  const auto make = [shared](TransformSetup& setup) {
    return std::make_shared<T>(*shared, setup);
  };
  const auto make_op = [](OpInfo info, OpPtr op, TransformSpec spec) -> OpPtr {
    return std::make_shared<const typename T::OpClass>(
        std::move(info), std::move(op), std::move(spec));
  };
  return MakeDataset<typename T::OpClass>(
      std::move(type), at, OpOf(input), TransformSpec{declare, make, make_op});
}

// For a transform's Factory.
template <typename T>
Dataset TransformFromCall(CallReader& call) {
  return MakeTransform<T>(
      call.input(), ReadArguments<typename T::Arguments>(call), call.at());
}

// Does the work that is deferred on the block's columns.
void MaterializeColumns(Block& block, BufferPool& pool);

// The fusable transforms that end at an op, perhaps none.
class TransformChain {
 public:
  // A batch's task leaves out the costly ones, and all before them: they would
  // keep one core at work on a batch while the others wait. So it also has none
  // that workers may take.
  enum class Reach : uint8_t { kAll, kCheap, kDeferrable, kNone };

  explicit TransformChain(const Op& last, Reach reach,
                          const Placement* placement = nullptr);
  // All of them that the workers of this pass do not take.
  TransformChain(const Op& last, const OpenArgs& args)
      : TransformChain(last, Reach::kAll, args.context.placement()) {}

  bool IsCostly() const;

  // The op that feeds the first of them.
  const Op& input() const { return *input_; }
  // The arguments to open it with: `args`, and what the transforms ask for.
  OpenArgs ForInput(OpenArgs args) const;
  bool empty() const { return ops_.empty(); }
  void Apply(Block& block, Context& pass, int64_t epoch) const;
  // For a caller that fills a batch, and does the deferred work then.
  void ApplyLazily(Block& block, Context& pass, int64_t epoch) const;

 private:
  const Op* input_;
  std::vector<const TransformOp*> ops_;
};

// A stage with a task for each block, which runs the transforms that end at
// `last`, and then `finish`.
std::unique_ptr<Stage> OpenFused(const Op& last, const OpenArgs& args,
                                 std::function<void(Block&)> finish);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_TRANSFORM_OP_H_
