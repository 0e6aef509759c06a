// Transforms that choose fields, or parts of them: Select, Rename, Truncate.

#include <algorithm>
#include <cstring>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/engine/transform.h"
#include "src/stages/common/length_axis.h"

namespace pipeline {
namespace internal {
namespace {

using Names = std::vector<std::string>;
using NewNames = std::map<std::string, std::string>;

std::string DescribeNames(const Names& names) {
  if (names.empty()) FailArgument("No field is named.");
  return Join(names, Quote);
}

// Finds many fields of one schema, which must outlive it.
class FieldFinder {
 public:
  explicit FieldFinder(const Schema& fields) : fields_(&fields) {
    for (size_t i = 0; i < fields.size(); ++i) indices_[fields[i].name] = i;
  }

  // As FieldIndex(), which words the error.
  size_t Index(const std::string& name) const {
    const auto found = indices_.find(name);
    return found != indices_.end() ? found->second : FieldIndex(*fields_, name);
  }
  // Where a ragged field's shapes are, which go wherever it goes.
  std::optional<size_t> ShapesIndex(const std::string& name) const {
    const auto found = indices_.find(name + std::string(kShapesSuffix));
    if (found == indices_.end()) return std::nullopt;
    return found->second;
  }

 private:
  const Schema* fields_;
  std::unordered_map<std::string_view, size_t> indices_;
};

class SelectStep : public Step {
 public:
  static std::string Describe(const OpInfo& /*op*/, const Names& names) {
    return DescribeNames(names);
  }

  SelectStep(const OpInfo& op, const Schema& input, const Names& names)
      : Step(op) {
    const FieldFinder finder(input);
    Schema fields;
    for (const std::string& name : names) {
      fields.push_back(input[indices_.emplace_back(finder.Index(name))]);
      const std::optional<size_t> shapes = finder.ShapesIndex(name);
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

  static void UpdateRoles(Roles& roles, const NewNames& names) {
    roles.Rename(names);
  }

  RenameStep(const OpInfo& op, const Schema& input, const NewNames& names)
      : Step(op) {
    const FieldFinder finder(input);
    Schema fields = input;
    for (const auto& [from, to] : names) {
      fields[finder.Index(from)].name = to;
      const std::optional<size_t> shapes = finder.ShapesIndex(from);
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
  static std::string Describe(const OpInfo& /*op*/, const Roles& /*roles*/,
                              const Names& names, int64_t length,
                              const TruncateOptions& options) {
    if (length < 0) FailArgument("Cannot truncate to a length of {}.", length);
    return fmt::format("{}, length={}{}", DescribeNames(names), length,
                       DescribeAxis(options.axis));
  }

  static Upgrade SinceVersion1() { return {.options = {"axis"}}; }

  TruncateStep(const OpInfo& op, Schema fields, const Roles& roles,
               const Names& names, int64_t length,
               const TruncateOptions& options)
      : Step(op), length_(length) {
    const FieldFinder finder(fields);
    for (const std::string& name : names) {
      const size_t index = finder.Index(name);
      Field& field = fields[index];
      if (field.shape.empty() && field.dtype != DType::kString) {
        FailArgument("The field {} has no axis to truncate.",
                     FieldString(field));
      }
      if (finder.ShapesIndex(name)) {
        FailArgument("The field {} is ragged. Truncate it before the batch.",
                     Quote(name));
      }
      const size_t axis =
          field.shape.empty() ? 0 : LengthAxis(field, roles, options.axis);
      if (axis > 0) inner_.push_back({index, axis, field});
      if (!field.shape.empty() && field.shape[axis] >= 0) {
        field.shape[axis] = std::min(field.shape[axis], length);
      } else if (axis == 0) {
        varying_.push_back(index);
      }
    }
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& context) const override {
    for (const size_t index : varying_) {
      ColumnBuilder cut((*schema())[index], std::move(block.columns[index]));
      cut.Truncate(length_);
      block.columns[index] = cut.Finish();
    }
    for (const Inner& inner : inner_) CutInner(block, inner, context.pool);
  }

 private:
  // A field that is cut on a later axis than its first, and so is copied.
  struct Inner {
    size_t index;
    size_t axis;
    Field from;
  };

  void CutInner(Block& block, const Inner& inner, BufferPool& pool) const {
    const ColumnView in(inner.from, block.columns[inner.index]);
    ColumnBuilder out((*schema())[inner.index], block.rows(), &pool);
    Shape shape(inner.from.shape.size());
    ForEachRow(block, [&](size_t row) {
      in.GetShape(row, shape.data());
      const char* data = in.data(row);
      const int64_t size = shape[inner.axis];
      // A copy of strings is of their views, and not of their bytes.
      if (size <= length_ || IsString(inner.from.dtype)) out.Keep(in.column());
      if (size <= length_) return out.SetView(row, data, shape);
      shape[inner.axis] = length_;
      const auto axis = shape.begin() + static_cast<ptrdiff_t>(inner.axis);
      const size_t runs = ElementCount(Shape(shape.begin(), axis));
      const size_t step = ElementCount(Shape(axis + 1, shape.end())) *
                          DTypeSize(inner.from.dtype);
      const size_t kept = step * length_;
      char* copy = out.Reserve(runs * kept);
      for (size_t run = 0; run < runs && kept > 0; ++run)
        std::memcpy(copy + run * kept, data + run * step * size, kept);
      out.Commit(runs * kept);
      out.SetView(row, copy, shape);
    });
    block.columns[inner.index] = out.Finish();
  }

  int64_t length_;
  std::vector<size_t> varying_;
  std::vector<Inner> inner_;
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
                          const TruncateOptions& options,
                          const Location& at) const {
  return MakeTransform<internal::TruncateStep>(
      "Truncate", at, op_, op_->roles(), fields, length, options);
}

}  // namespace pipeline
