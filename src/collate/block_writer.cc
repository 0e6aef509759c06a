#include "src/collate/block_writer.h"

#include <algorithm>
#include <utility>

#include "kernels/cast.h"
#include "src/base/fail.h"
#include "src/data/device_memory.h"
#include "src/data/tensors.h"

namespace pipeline::internal {
namespace {

std::string QuotedNames(const Schema& schema) {
  return Join(schema, [](const Field& field) { return Quote(field.name); });
}

bool Converts(DType from, DType to) {
  return !IsString(from) && (IsFloat(to) || (IsInteger(to) && !IsFloat(from)));
}

// An empty list cannot show that its items would have axes.
bool IsEmptyListFor(const Tensor& tensor, const Field& field) {
  return tensor.shape() == Shape{0} && field.shape.size() > 1 &&
         field.shape[0] <= 0;
}

}  // namespace

Schema Loosened(Schema schema) {
  for (Field& field : schema) field.shape.assign(field.shape.size(), -1);
  return schema;
}

SchemaPtr DeclaredSchema(const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    if (std::any_of(field.shape.begin(), field.shape.end(),
                    [](int64_t size) { return size < -1; })) {
      FailArgument("The field {} has an impossible shape.", FieldString(field));
    }
  }
  return fields.empty() ? nullptr : MakeSchema(fields);
}

BlockWriter::BlockWriter(SchemaPtr schema, bool declared, BufferPool& pool)
    : declared_(declared), pool_(&pool), block_(NoFields()) {
  if (schema) SetSchema(std::move(schema));
}

void BlockWriter::SetSchema(SchemaPtr schema) {
  block_.schema = std::move(schema);
  for (const Field& field : *block_.schema)
    columns_.emplace_back(field, rows(), pool_);
}

const Tensor& BlockWriter::Match(const Element& element, size_t field) const {
  const Schema& schema = *block_.schema;
  const Schema& given = element.fields();
  const Field& wanted = schema[field];
  size_t index = field;
  if (given.size() != schema.size() || given[index].name != wanted.name) {
    index = std::find_if(
                given.begin(), given.end(),
                [&](const Field& other) { return other.name == wanted.name; }) -
            given.begin();
    if (given.size() != schema.size() || index == given.size()) {
      FailArgument("The fields must be {}, but are {}.", QuotedNames(schema),
                   QuotedNames(given));
    }
  }
  const Tensor& tensor = element.tensors()[index];
  const bool typed = tensor.dtype() == wanted.dtype || tensor.size() == 0 ||
                     (declared_ && Converts(tensor.dtype(), wanted.dtype));
  if (!typed || !(ShapeFits(tensor.shape(), wanted.shape) ||
                  IsEmptyListFor(tensor, wanted))) {
    const bool is_json =
        (wanted.dtype == DType::kJson) != (tensor.dtype() == DType::kJson);
    const char* advice = is_json ? " If it is None or [] in some records, "
                                   "declare it as json, in fields=."
                                 : " To convert it, declare it in fields=.";
    FailArgument("The field must be {}{}, but is {}{}.{}", FieldString(wanted),
                 declared_ ? "" : ", as in the first record",
                 DTypeName(tensor.dtype()), ShapeString(tensor.shape()),
                 declared_ ? "" : advice);
  }
  return tensor;
}

void BlockWriter::Append(const Element& element, const Address& address) {
  if (element.tensors().empty() ||
      element.tensors().size() != element.fields().size()) {
    FailArgument("A record needs at least one field, and a tensor for each.");
  }
  if (columns_.empty()) {
    Schema schema;
    for (size_t i = 0; i < element.fields().size(); ++i) {
      const Tensor& tensor = element.tensors()[i];
      schema.push_back(
          {element.fields()[i].name, tensor.dtype(), tensor.shape()});
    }
    SetSchema(MakeSchema(Loosened(std::move(schema))));
  }
  row_.clear();
  for (size_t i = 0; i < columns_.size(); ++i)
    RequireHost(*row_.emplace_back(&Match(element, i)));
  // If a cast fails, the next element or tombstone uses this row.
  const size_t row = rows();
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Field& field = (*block_.schema)[i];
    const Tensor& tensor = *row_[i];
    ColumnBuilder& column = columns_[i];
    if (column.rows() == row) column.AddRow();
    if (IsEmptyListFor(tensor, field)) {
      column.SetView(row, nullptr, Shape(field.shape.size(), 0));
    } else if (tensor.dtype() == field.dtype || tensor.size() == 0) {
      column.Copy(row, tensor.data(), tensor.shape());
    } else {
      CastValues(tensor.dtype(), static_cast<const char*>(tensor.data()),
                 tensor.size(), field.dtype,
                 column.Allocate(row, tensor.shape()));
    }
  }
  block_.addresses.push_back(address);
}

void BlockWriter::AppendTombstone(const Address& address, Fault fault) {
  for (ColumnBuilder& column : columns_) {
    if (column.rows() == rows()) column.AddRow();
  }
  block_.AppendTombstone(address, std::move(fault));
}

size_t BlockWriter::bytes() const {
  size_t total = 0;
  for (const ColumnBuilder& column : columns_) total += column.value_bytes();
  return total;
}

Block BlockWriter::Finish() {
  for (ColumnBuilder& column : columns_) {
    Column made = column.Finish();
    block_.columns.push_back(made.rows() > rows() ? made.Slice(0, rows())
                                                  : std::move(made));
  }
  return std::move(block_);
}

}  // namespace pipeline::internal
