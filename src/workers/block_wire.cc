#include "src/workers/block_wire.h"

#include <utility>

#include "src/base/fail.h"
#include "src/data/tensors.h"

namespace pipeline::internal {

void WriteSchema(const SchemaPtr& schema, MessageWriter& out) {
  out.Number(schema ? 1 : 0);
  if (!schema) return;
  out.Number(schema->size());
  for (const Field& field : *schema) {
    out.Text(field.name);
    out.Number(static_cast<uint64_t>(field.dtype));
    out.Number(field.shape.size());
    for (const int64_t size : field.shape) out.Number(size);
  }
}

SchemaPtr ReadSchema(MessageReader& in, const SchemaPtr& known) {
  if (in.Number() == 0) return nullptr;
  Schema schema(in.Number());
  for (Field& field : schema) {
    field.name = in.Text();
    field.dtype = in.Number<DType>();
    field.shape.resize(in.Number());
    for (int64_t& size : field.shape) size = in.Number<int64_t>();
  }
  if (schema.empty()) return NoFields();
  return known && *known == schema ? known : MakeSchema(std::move(schema));
}

void WriteValues(const Block& block, MessageWriter& out) {
  for (size_t i = 0; i < block.columns.size(); ++i) {
    const ColumnView column = block.view(i);
    const Field& field = column.field();
    for (size_t row = 0; row < block.rows(); ++row) {
      if (block.FaultAt(row) != nullptr) continue;
      for (size_t axis = 0; axis < field.shape.size(); ++axis) {
        if (field.shape[axis] < 0) out.Number(column.length(row, axis));
      }
      if (IsScalarString(field)) {
        out.Attach(column.bytes(row));
      } else if (IsString(field.dtype)) {
        for (size_t at = 0, count = column.size(row); at < count; ++at)
          out.Attach(column.value<std::string_view>(row, at));
      } else {
        out.Attach(
            {column.data(row), column.size(row) * DTypeSize(field.dtype)});
      }
    }
  }
}

void ReadValues(MessageReader& in, const Buffer& message, BufferPool& pool,
                Block& block) {
  std::vector<std::string_view> strings;
  for (size_t i = 0; i < block.columns.size(); ++i) {
    const Field& field = (*block.schema)[i];
    ColumnBuilder column(field, block.rows(), &pool);
    column.Keep(message);
    Shape shape = field.shape;
    for (size_t row = 0; row < block.rows(); ++row) {
      if (block.FaultAt(row) != nullptr) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (field.shape[axis] < 0) shape[axis] = in.Number<int64_t>();
      }
      if (IsScalarString(field)) {
        column.SetBytes(row, in.Attachment());
      } else if (IsString(field.dtype)) {
        strings.resize(ElementCount(shape));
        for (std::string_view& text : strings) text = in.Attachment();
        column.Copy(row, strings.data(), shape);
      } else {
        column.SetView(row, in.Attachment().data(), shape);
      }
    }
    block.columns[i] = column.Finish();
  }
}

}  // namespace pipeline::internal
