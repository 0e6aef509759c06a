#include "src/collate/block_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cast.h"
#include "src/base/fail.h"
#include "src/data/device_memory.h"
#include "src/data/tensors.h"
#include "src/engine/op.h"

namespace pipeline::internal {
namespace {

std::string QuotedNames(const Schema& schema) {
  return Join(schema, [](const Field& field) { return Quote(field.name); });
}

bool IsFloat(DType dtype) {
  return dtype >= DType::kFloat16 && !IsString(dtype);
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
  Block block(std::move(schema));
  for (const Fault& fault : block_.faults)
    block.AppendTombstone(block_.addresses[fault.row], fault);
  block_ = std::move(block);
  // A slow callback's blocks have one row each, which must not pin much.
  constexpr size_t kFirstChunk = 128;
  constexpr size_t kMaxChunk = size_t{32} << 10;
  arenas_.assign(block_.columns.size(), Arena(*pool_, kFirstChunk, kMaxChunk));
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
    FailArgument("The field must be {}{}, but is {}{}.", FieldString(wanted),
                 declared_ ? "" : ", as in the first record",
                 DTypeName(tensor.dtype()), ShapeString(tensor.shape()));
  }
  return tensor;
}

const char* BlockWriter::Copy(size_t field, DType dtype, const void* elements,
                              size_t count) {
  if (count == 0) return nullptr;
  Arena& arena = arenas_[field];
  const DType wanted = (*block_.schema)[field].dtype;
  if (IsString(wanted)) {
    const std::span views(static_cast<const std::string_view*>(elements),
                          count);
    constexpr size_t kAlignment = alignof(std::string_view);
    const size_t bytes =
        (StringCopyBytes(views) + kAlignment - 1) / kAlignment * kAlignment;
    char* copy = arena.Reserve(bytes);
    CopyStrings(views, copy);
    arena.Commit(bytes);
    return copy;
  }
  const size_t bytes = count * DTypeSize(wanted);
  char* copy = arena.Reserve(bytes);
  if (dtype == wanted) {
    std::memcpy(copy, elements, bytes);
  } else {
    CastValues(dtype, static_cast<const char*>(elements), count, wanted, copy);
  }
  arena.Commit(bytes);
  return copy;
}

void BlockWriter::Append(const Element& element, const Address& address) {
  if (element.tensors().empty() ||
      element.tensors().size() != element.fields().size()) {
    FailArgument("A record needs at least one field, and a tensor for each.");
  }
  if (block_.columns.empty()) {
    Schema schema;
    for (size_t i = 0; i < element.fields().size(); ++i) {
      const Tensor& tensor = element.tensors()[i];
      schema.push_back(
          {element.fields()[i].name, tensor.dtype(), tensor.shape()});
    }
    SetSchema(MakeSchema(Loosened(std::move(schema))));
  }
  row_.clear();
  copies_.clear();
  for (size_t i = 0; i < arenas_.size(); ++i) {
    const Tensor& tensor = *row_.emplace_back(&Match(element, i));
    RequireHost(tensor);
    copies_.push_back(Copy(i, tensor.dtype(), tensor.data(), tensor.size()));
  }
  for (size_t i = 0; i < arenas_.size(); ++i) {
    const Field& field = (*block_.schema)[i];
    const bool empty = IsEmptyListFor(*row_[i], field);
    if (empty) shape_.assign(field.shape.size(), 0);
    block_.columns[i].Append(field, copies_[i],
                             empty ? shape_ : row_[i]->shape());
  }
  block_.addresses.push_back(address);
}

void BlockWriter::Append(const Block& from, size_t row) {
  for (size_t i = 0; i < arenas_.size(); ++i) {
    const Field& field = (*block_.schema)[i];
    shape_.resize(field.shape.size());
    from.columns[i].GetShape(field, row, shape_.data());
    const Cell cell = from.columns[i].cells[row];
    const std::string_view string = cell.bytes();
    const void* elements =
        IsScalarString(field) ? static_cast<const void*>(&string) : cell.data;
    block_.columns[i].Append(
        field, Copy(i, field.dtype, elements, ElementCount(shape_)), shape_);
  }
  block_.addresses.push_back(from.addresses[row]);
}

size_t BlockWriter::bytes() const {
  size_t total = 0;
  for (const Arena& arena : arenas_) total += arena.used();
  return total;
}

Block BlockWriter::Finish() {
  for (size_t i = 0; i < arenas_.size(); ++i) {
    block_.columns[i].bytes = arenas_[i].used();
    block_.columns[i].owner = arenas_[i].Finish();
  }
  return std::move(block_);
}

}  // namespace pipeline::internal
