// Rows of an Arrow record batch as a column of views into it.

#ifndef PIPELINE_READERS_ARROW_COLUMN_H_
#define PIPELINE_READERS_ARROW_COLUMN_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "src/core/column.h"
#include "src/readers/arrow_fields.h"

namespace pipeline::internal {

struct ArrowRows {
  ArrowValues batch;
  Owner owner;  // Of the batch.
  int64_t begin = 0;
  int64_t end = 0;
};

// By row, counting from `begin`: a sentence on why it has no value.
using ArrowProblems = std::map<size_t, std::string>;

Column MakeArrowColumn(const ArrowField& field, const ArrowRows& rows,
                       BufferPool& pool, ArrowProblems& problems);

}  // namespace pipeline::internal

#endif  // PIPELINE_READERS_ARROW_COLUMN_H_
