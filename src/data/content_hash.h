// Hashes of records' contents. Dataset::Split() assigns records by them, so
// they must never change.

#ifndef PIPELINE_DATA_CONTENT_HASH_H_
#define PIPELINE_DATA_CONTENT_HASH_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "src/data/column.h"

namespace pipeline::internal {

uint64_t HashContents(std::string_view bytes);

// Hashes one row's value. Equal numbers agree whatever their dtypes, and a
// string agrees with HashContents().
uint64_t HashValue(const ColumnView& column, size_t row);

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_CONTENT_HASH_H_
