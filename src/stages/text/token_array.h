// Reads and writes the integers of a field that has one for each token.

#ifndef PIPELINE_STAGES_TEXT_TOKEN_ARRAY_H_
#define PIPELINE_STAGES_TEXT_TOKEN_ARRAY_H_

#include <cstdint>
#include <cstring>

#include "src/base/fail.h"
#include "src/data/column.h"

namespace pipeline::internal {

// Throws InvalidArgument unless the two functions below can take the field.
inline void CheckTokenDType(const Field& field) {
  if (field.dtype == DType::kInt64 || field.dtype == DType::kInt32) return;
  FailArgument(
      "The field {} must be int64 or int32. Cast it first, before any pack.",
      FieldString(field));
}

inline int64_t TokenAt(const ColumnView& tokens, size_t row, int64_t index) {
  return tokens.field().dtype == DType::kInt64
             ? tokens.value<int64_t>(row, index)
             : tokens.value<int32_t>(row, index);
}

inline void SetToken(DType dtype, char* tokens, int64_t index, int64_t value) {
  if (dtype == DType::kInt64) {
    std::memcpy(tokens + index * sizeof(value), &value, sizeof(value));
  } else {
    const auto narrow = static_cast<int32_t>(value);
    std::memcpy(tokens + index * sizeof(narrow), &narrow, sizeof(narrow));
  }
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_TEXT_TOKEN_ARRAY_H_
