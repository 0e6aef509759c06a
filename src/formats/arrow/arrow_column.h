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

// Views of single numbers take more memory than the numbers. So a column whose
// rows lie at equal distances is abridged: it has cells for only its first two.
Column MakeArrowColumn(const ArrowField& field, const ArrowRows& rows,
                       BufferPool& pool, ArrowProblems& problems);

// Some of the `rows` of such a column, with a cell for each.
Column SliceArrowColumn(const Field& field, const Column& column, size_t rows,
                        size_t begin, size_t end);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_COLUMN_H_
