#include "src/stages/common_fields.h"

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/stages/block_writer.h"

namespace pipeline::internal {
namespace {

// The index in `other` of each of the fields.
std::vector<size_t> MatchFields(const Schema& fields, const Schema& other) {
  std::vector<size_t> indices;
  for (const Field& field : fields) {
    const auto found =
        std::find_if(other.begin(), other.end(), [&](const Field& candidate) {
          return candidate.name == field.name &&
                 candidate.dtype == field.dtype &&
                 candidate.shape.size() == field.shape.size();
        });
    if (found == other.end() || fields.size() != other.size()) {
      FailArgument(
          "The inputs' fields must agree, but one has ({}) and another ({}).",
          Join(fields, FieldString), Join(other, FieldString));
    }
    indices.push_back(found - other.begin());
  }
  return indices;
}

// The same rows, where more of the axes count as variable.
Column Loosen(Column column, const Field& from, const Field& to) {
  if (from.shape == to.shape) return column;
  Column loose = column;
  loose.cells.clear();
  loose.more_extents.clear();
  Shape shape(from.shape.size());
  for (size_t row = 0; row < column.cells.size(); ++row) {
    column.GetShape(from, row, shape.data());
    loose.Append(to, column.cells[row].data, shape);
  }
  return loose;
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
