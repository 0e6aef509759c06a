// With a dtype and a shape it is a transform. Otherwise the first array of each
// pass settles them, as a callback's first result does.

#include <utility>

#include "src/core/fail.h"
#include "src/core/tensors.h"
#include "src/media/npy.h"
#include "src/runtime/task_stage.h"
#include "src/runtime/transform.h"
#include "src/stages/decoded_column.h"

namespace pipeline {
namespace internal {
namespace {

NpyArray ParseNpyAs(std::string_view bytes, const DecodeNpyOptions& options) {
  NpyArray array = NpyArray::Parse(bytes);
  if (options.dtype && array.dtype != *options.dtype) {
    FailArgument("The .npy array is {}, but dtype is {}.",
                 DTypeName(array.dtype), DTypeName(*options.dtype));
  }
  if (options.shape && !ShapeFits(array.shape, *options.shape)) {
    FailArgument("The .npy array has the shape {}, but shape is {}.",
                 ShapeString(array.shape), ShapeString(*options.shape));
  }
  return array;
}

class DecodeNpyStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const Field& decoded,
                              const DecodeNpyOptions& options) {
    std::string text = Quote(decoded.name);
    if (const std::optional<DType> dtype = options.dtype) {
      if (IsString(*dtype) || *dtype == DType::kBFloat16) {
        FailArgument("A .npy array cannot be decoded as {}.",
                     DTypeName(*dtype));
      }
      text += fmt::format(", dtype={}", DTypeName(*dtype));
    }
    if (options.shape) {
      for (const int64_t size : *options.shape) {
        if (size < -1)
          FailArgument("shape has the size {}, but the least is -1.", size);
      }
      text += ", shape=" + ShapeString(*options.shape);
    }
    return text;
  }

  DecodeNpyStep(const OpInfo& op, Schema fields, const Field& decoded,
                DecodeNpyOptions options)
      : Step(op),
        index_(BytesFieldIndex(fields, decoded.name)),
        options_(std::move(options)) {
    fields[index_] = decoded;
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& context) const override {
    const Field& field = (*schema())[index_];
    DecodedColumn column(field);
    ForEachRow(block, [&](size_t row) {
      const NpyArray array =
          ParseNpyAs(block.columns[index_].cells[row].bytes(), options_);
      if (array.dtype != field.dtype ||
          array.shape.size() != field.shape.size()) {
        // Not damage: the first array may be the odd one.
        Fail(
            Code::kFailedPrecondition,
            "The .npy array is {}{}, but the first one made the field {}. Give "
            "dtype and shape to say which is right.",
            DTypeName(array.dtype), ShapeString(array.shape),
            FieldString(field));
      }
      if (array.IsNative())
        return column.Set(row, array.data.data(), array.shape);
      Buffer buffer = context.pool.Allocate(array.data.size());
      array.ToNative(buffer.data);
      column.Set(row, buffer.data, array.shape, std::move(buffer.owner));
    });
    column.Replace(block, index_);
  }

 private:
  size_t index_;
  DecodeNpyOptions options_;
};

class InferNpyOp : public Op {
 public:
  InferNpyOp(OpInfo info, OpPtr input, std::string name,
             DecodeNpyOptions options)
      : Op(std::move(info), std::move(input)),
        name_(std::move(name)),
        options_(std::move(options)),
        arguments_(DecodeNpyStep::Describe(this->info(), {name_}, options_)) {
    if (schema()) BytesFieldIndex(*schema(), name_);
    SetSchema(nullptr);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  std::optional<int64_t> Length() const override { return input().Length(); }
  bool Divides() const override { return input().Divides(); }
  bool Permutes() const override { return input().Permutes(); }
  std::optional<int64_t> LengthOf(Share share) const override {
    return input().LengthOf(share);
  }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return input().Merge(states);
  }

  // The field that the block's first good array makes, if it has one.
  std::optional<Field> Infer(const Block& block) const {
    const Column& column = block.columns[BytesFieldIndex(*block.schema, name_)];
    for (size_t row = 0; row < block.rows(); ++row) {
      const Fault* fault = block.NextFault(row);
      if (fault != nullptr && fault->row == row) continue;
      try {
        const NpyArray array = ParseNpyAs(column.cells[row].bytes(), options_);
        return Field{name_, array.dtype,
                     options_.shape.value_or(Shape(array.shape.size(), -1))};
      } catch (const Error&) {
        continue;  // The step reports it.
      }
    }
    return std::nullopt;
  }

  std::shared_ptr<const Step> MakeStep(
      const Schema& fields, const std::optional<Field>& decoded) const {
    return std::make_shared<const DecodeNpyStep>(
        info(), fields, decoded.value_or(Field{name_}), options_);
  }

 private:
  std::string name_;
  DecodeNpyOptions options_;
  std::string arguments_;
};

class InferNpyStage : public TaskStage {
 public:
  InferNpyStage(const InferNpyOp& op, const OpenArgs& args)
      : TaskStage(args), op_(&op), input_(op.input(), args) {}

 private:
  std::function<Block()> PlanTask() override {
    BlockPtr rows = input_.Next();
    if (!rows) return nullptr;
    if (rows->columns.empty()) return [rows] { return *rows; };
    if (!decoded_) {
      decoded_ = op_->Infer(*rows);
      step_ = op_->MakeStep(*rows->schema, decoded_);
    }
    return [this, rows = std::move(rows), step = step_,
            settled = decoded_.has_value()] {
      Block block = *rows;
      step->Apply(block, {context().pool()});
      block.schema = step->schema();
      // Every row has its own error, and the fields must not count.
      if (!settled) block.FailEveryRow(nullptr);
      return block;
    };
  }

  bool exhausted() const override { return input_.done(); }

  const InferNpyOp* op_;
  Input input_;
  std::optional<Field> decoded_;
  std::shared_ptr<const Step> step_;
};

std::unique_ptr<Stage> InferNpyOp::Open(const OpenArgs& args) const {
  return std::make_unique<InferNpyStage>(*this, args);
}

}  // namespace
}  // namespace internal

Dataset Dataset::DecodeNpy(const std::string& field,
                           const DecodeNpyOptions& options,
                           const Location& at) const {
  if (!options.dtype || !options.shape) {
    return internal::MakeDataset<internal::InferNpyOp>("DecodeNpy", at, op_,
                                                       field, options);
  }
  return internal::MakeTransform<internal::DecodeNpyStep>(
      "DecodeNpy", at, op_, Field{field, *options.dtype, *options.shape},
      options);
}

}  // namespace pipeline
