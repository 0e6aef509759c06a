// Rows of an Arrow record batch as a column of views into it.

#ifndef PIPELINE_FORMATS_ARROW_ARROW_COLUMN_H_
#define PIPELINE_FORMATS_ARROW_ARROW_COLUMN_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "src/data/column.h"
#include "src/formats/arrow/arrow_fields.h"

namespace pipeline::internal {

struct ArrowRows {
  ArrowValues batch;
  std::span<const Owner> owners;  // Of each of the batch's columns.
  int64_t begin = 0;
  int64_t end = 0;
};

// By row, counting from `begin`: a sentence on why it has no value.
using ArrowProblems = std::map<size_t, std::string>;

Column MakeArrowColumn(const ArrowField& field, const ArrowRows& rows,
                       BufferPool& pool, ArrowProblems& problems);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_COLUMN_H_
