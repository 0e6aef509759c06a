#include "src/stages/order/common_fields.h"

#include <string_view>
#include <unordered_map>
#include <utility>

#include "src/base/fail.h"
#include "src/collate/block_writer.h"

namespace pipeline::internal {
namespace {

// The index in `other` of each of the fields.
std::vector<size_t> MatchFields(const Schema& fields, const Schema& other) {
  std::vector<size_t> indices;
  std::unordered_map<std::string_view, size_t> by_name;
  const auto find = [&](const std::string& name) -> const Field* {
    if (other[indices.size()].name == name) return &other[indices.size()];
    if (by_name.empty()) {
      for (size_t i = 0; i < other.size(); ++i) by_name[other[i].name] = i;
    }
    const auto found = by_name.find(name);
    return found != by_name.end() ? &other[found->second] : nullptr;
  };
  for (const Field& field : fields) {
    const Field* found =
        fields.size() == other.size() ? find(field.name) : nullptr;
    if (found == nullptr || found->dtype != field.dtype ||
        found->shape.size() != field.shape.size()) {
      FailArgument(
          "The inputs' fields must agree, but one has ({}) and another ({}).",
          Join(fields, FieldString), Join(other, FieldString));
    }
    indices.push_back(found - other.data());
  }
  return indices;
}

// The same rows, where more of the axes count as variable.
Column Loosen(Column column, const Field& from, const Field& to) {
  if (from.shape == to.shape) return column;
  ColumnBuilder loose(to, column);
  Shape shape(from.shape.size());
  for (size_t row = 0; row < column.rows(); ++row) {
    ColumnView(from, column).GetShape(row, shape.data());
    loose.SetShape(row, shape);
  }
  return loose.Finish();
}

}  // namespace

std::vector<OpPtr> OpsOf(const std::vector<Dataset>& datasets) {
  if (datasets.empty()) FailArgument("There are no datasets.");
  std::vector<OpPtr> ops;
  ops.reserve(datasets.size());
  for (const Dataset& dataset : datasets) ops.push_back(OpOf(dataset));
  return ops;
}

CommonFields::CommonFields(const std::vector<OpPtr>& inputs) {
  Schema common;
  bool all_known = true;
  for (const OpPtr& input : inputs) {
    all_known = all_known && input->schema();
    if (!input->schema()) continue;
    const Schema& fields = *input->schema();
    if (common.empty()) common = fields;
    const std::vector<size_t> indices = MatchFields(common, fields);
    for (size_t i = 0; i < common.size(); ++i) {
      for (size_t axis = 0; axis < common[i].shape.size(); ++axis) {
        if (common[i].shape[axis] != fields[indices[i]].shape[axis])
          common[i].shape[axis] = -1;
      }
    }
  }
  if (!common.empty())
    schema_ =
        MakeSchema(all_known ? std::move(common) : Loosened(std::move(common)));
}

Block CommonFields::Conform(Block block) {
  if (block.columns.empty()) return block;  // Only tombstones.
  if (!schema_) schema_ = MakeSchema(Loosened(*block.schema));
  std::vector<Column> columns;
  for (const size_t index : MatchFields(*schema_, *block.schema)) {
    columns.push_back(Loosen(std::move(block.columns[index]),
                             (*block.schema)[index],
                             (*schema_)[columns.size()]));
  }
  block.columns = std::move(columns);
  block.schema = schema_;
  return block;
}

}  // namespace pipeline::internal
