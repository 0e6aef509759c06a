// Transforms that only rearrange columns and views: Select, Rename, Truncate.

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/runtime/transform.h"

namespace pipeline {
namespace internal {
namespace {

using Names = std::vector<std::string>;
using NewNames = std::map<std::string, std::string>;

std::string DescribeNames(const Names& names) {
  if (names.empty()) FailArgument("No field is named.");
  return Join(names, Quote);
}

// Where a ragged field's shapes are, which go wherever it goes.
std::optional<size_t> ShapesIndex(const Schema& fields,
                                  const std::string& name) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].name == name + std::string(kShapesSuffix)) return i;
  }
  return std::nullopt;
}

class SelectStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const Names& names) {
    return DescribeNames(names);
  }

  SelectStep(const OpInfo& op, const Schema& input, const Names& names)
      : Step(op) {
    Schema fields;
    for (const std::string& name : names) {
      fields.push_back(input[indices_.emplace_back(FieldIndex(input, name))]);
      const std::optional<size_t> shapes = ShapesIndex(input, name);
      if (shapes &&
          std::count(names.begin(), names.end(), input[*shapes].name) == 0) {
        fields.push_back(input[indices_.emplace_back(*shapes)]);
      }
    }
    SetSchema(std::move(fields));
  }

  bool TakesPending() const override { return true; }
  void Apply(Block& block, const StepContext& /*context*/) const override {
    std::vector<Column> kept;
    kept.reserve(indices_.size());
    for (const size_t index : indices_)
      kept.push_back(std::move(block.columns[index]));
    block.columns = std::move(kept);
  }

 private:
  std::vector<size_t> indices_;
};

class RenameStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const NewNames& names) {
    return Join(names, [](const auto& pair) {
      return fmt::format("{} to {}", Quote(pair.first), Quote(pair.second));
    });
  }

  RenameStep(const OpInfo& op, const Schema& input, const NewNames& names)
      : Step(op) {
    Schema fields = input;
    for (const auto& [from, to] : names) {
      fields[FieldIndex(input, from)].name = to;
      const std::optional<size_t> shapes = ShapesIndex(input, from);
      if (shapes && !names.contains(input[*shapes].name)) {
        fields[*shapes].name = to + std::string(kShapesSuffix);
      }
    }
    SetSchema(std::move(fields));
  }

  bool TakesPending() const override { return true; }
  void Apply(Block& /*block*/, const StepContext& /*context*/) const override {}
};

class TruncateStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const Names& names,
                              int64_t length) {
    if (length < 0) FailArgument("Cannot truncate to a length of {}.", length);
    return fmt::format("{}, length={}", DescribeNames(names), length);
  }

  TruncateStep(const OpInfo& op, Schema fields, const Names& names,
               int64_t length)
      : Step(op), length_(length) {
    for (const std::string& name : names) {
      const size_t index = FieldIndex(fields, name);
      Field& field = fields[index];
      if (field.shape.empty() && field.dtype != DType::kString) {
        FailArgument("The field {} has no axis to truncate.",
                     FieldString(field));
      }
      if (ShapesIndex(fields, name)) {
        FailArgument("The field {} is ragged. Truncate it before the batch.",
                     Quote(name));
      }
      if (field.shape.empty() || field.shape[0] < 0) {
        varying_.push_back(index);
      } else {
        field.shape[0] = std::min(field.shape[0], length);
      }
    }
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& /*context*/) const override {
    for (const size_t index : varying_) {
      for (Cell& cell : block.columns[index].cells)
        cell.extent = std::min(cell.extent, length_);
    }
  }

 private:
  int64_t length_;
  std::vector<size_t> varying_;
};

}  // namespace
}  // namespace internal

using internal::MakeTransform;

Dataset Dataset::Select(const internal::Names& fields,
                        const Location& at) const {
  return MakeTransform<internal::SelectStep>("Select", at, op_, fields);
}

Dataset Dataset::Rename(const internal::NewNames& names,
                        const Location& at) const {
  return MakeTransform<internal::RenameStep>("Rename", at, op_, names);
}

Dataset Dataset::Truncate(const internal::Names& fields, int64_t length,
                          const Location& at) const {
  return MakeTransform<internal::TruncateStep>("Truncate", at, op_, fields,
                                               length);
}

}  // namespace pipeline
