// The fields that all rows of a block have, and looking them up.

#ifndef PIPELINE_DATA_SCHEMA_H_
#define PIPELINE_DATA_SCHEMA_H_

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/element.h"

namespace pipeline::internal {

using Schema = std::vector<Field>;
using SchemaPtr = std::shared_ptr<const Schema>;

const SchemaPtr& NoFields();
// Throws InvalidArgument if two fields have one name.
SchemaPtr MakeSchema(Schema schema);
// Throws InvalidArgument, listing the fields, if there is no such field.
size_t FieldIndex(const Schema& schema, std::string_view name);
// Also throws if the field is not a scalar string.
size_t BytesFieldIndex(const Schema& schema, std::string_view name);
// For a decoder of binary files. Also throws if the field is text, and takes a
// list if `lists`.
size_t EncodedFieldIndex(const Schema& schema, std::string_view name,
                         bool lists = false);
// "'tokens': int64[-1]".
std::string FieldString(const Field& field);

inline bool IsFloat(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ||
         dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

inline size_t VariableAxes(const Field& field) {
  return std::count(field.shape.begin(), field.shape.end(), -1);
}

inline bool IsScalarNumber(const Field& field) {
  return !IsString(field.dtype) && field.dtype != DType::kBool &&
         field.shape.empty();
}

inline bool IsScalarString(const Field& field) {
  return IsString(field.dtype) && field.shape.empty();
}

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_SCHEMA_H_
