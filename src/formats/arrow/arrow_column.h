// Rows of Arrow record batches as a column of views into them.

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

// Consecutive rows of a record batch, and the column's row for the first.
struct ArrowRun {
  const ArrowArray* batch;
  int64_t begin;
  int64_t end;
  size_t place;
};

// Rows from any batches of one type. A row that no run fills has no value.
struct ArrowRuns {
  const ArrowType& type;
  std::span<const ArrowRun> runs;
  size_t rows;
  const Owner& owner;  // Of all the batches.
};

// Here `problems` counts the column's rows.
Column GatherArrowColumn(const ArrowField& field, const ArrowRuns& runs,
                         BufferPool& pool, ArrowProblems& problems);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_COLUMN_H_
