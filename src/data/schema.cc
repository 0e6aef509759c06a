#include "src/data/schema.h"

#include <set>
#include <utility>

#include "src/base/fail.h"

namespace pipeline::internal {

const SchemaPtr& NoFields() {
  static const auto& none = *new SchemaPtr(std::make_shared<const Schema>());
  return none;
}

SchemaPtr MakeSchema(Schema schema) {
  std::set<std::string_view> names;
  for (const Field& field : schema) {
    if (!names.insert(field.name).second) {
      FailArgument("Two fields would be named {}.", Quote(field.name));
    }
  }
  return std::make_shared<const Schema>(std::move(schema));
}

size_t FieldIndex(const Schema& schema, std::string_view name) {
  for (size_t i = 0; i < schema.size(); ++i) {
    if (schema[i].name == name) return i;
  }
  FailArgument("There is no field {}. The fields are {}.", Quote(name),
               Join(schema, [](const Field& f) { return Quote(f.name); }));
}

size_t BytesFieldIndex(const Schema& schema, std::string_view name) {
  const size_t index = FieldIndex(schema, name);
  if (!IsScalarString(schema[index])) {
    FailArgument(
        "This needs one string of bytes per record, but the field is {}.{}",
        FieldString(schema[index]),
        IsString(schema[index].dtype) ? " Does it follow a batch?" : "");
  }
  return index;
}

size_t EncodedFieldIndex(const Schema& schema, std::string_view name,
                         bool lists) {
  const size_t index = FieldIndex(schema, name);
  const Field& field = schema[index];
  if (field.dtype == DType::kText || field.dtype == DType::kJson) {
    FailArgument(
        "The field {} is text, and not a file's contents. If it holds paths or "
        "URLs, put read_file before this.",
        FieldString(field));
  }
  if (lists && field.dtype == DType::kString && field.shape.size() == 1)
    return index;
  return BytesFieldIndex(schema, name);
}

std::string FieldString(const Field& field) {
  return fmt::format("{}: {}{}", Quote(field.name), DTypeName(field.dtype),
                     ShapeString(field.shape));
}

}  // namespace pipeline::internal
