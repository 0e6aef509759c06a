// Decodes a row group into batches with the table's columns and types.

#ifndef PIPELINE_PARQUET_LIBPARQUET_BATCHES_H_
#define PIPELINE_PARQUET_LIBPARQUET_BATCHES_H_

#include <memory>
#include <string>
#include <vector>

#include "pipeline/arrow.h"
#include "src/parquet/libparquet/footer.h"

namespace pipeline::internal {

struct TableColumns {
  std::vector<std::string> asked_for;
  ArrowNode node{};
  std::shared_ptr<arrow::Schema> schema{};  // The same as `node`.
};

ArrowBatches DecodeRowGroup(const TableColumns& columns, const TableFile& file,
                            const LibparquetFooter& footer, int group);

}  // namespace pipeline::internal

#endif  // PIPELINE_PARQUET_LIBPARQUET_BATCHES_H_
