// libparquet's footers and fields, for the code that decides on a table.

#ifndef PIPELINE_PARQUET_LIBPARQUET_FOOTER_H_
#define PIPELINE_PARQUET_LIBPARQUET_FOOTER_H_

#include <arrow/type.h>
#include <parquet/metadata.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/internal/parquet_table.h"
#include "src/parquet/libparquet/source.h"

namespace pipeline::internal {

class LibparquetFooter final : public ParquetFooter {
 public:
  // `source` is of `file`.
  LibparquetFooter(const TableFile& file,
                   const std::shared_ptr<ParquetSource>& source);

  const std::shared_ptr<parquet::FileMetaData>& metadata() const {
    return metadata_;
  }
  const arrow::Schema& schema() const { return *schema_; }

  ArrowNode Stored() const override;
  int64_t Rows() const override { return metadata_->num_rows(); }
  std::optional<std::string> Pandas() const override;
  std::vector<Group> Groups() const override;
  std::vector<std::string> LeafPaths() const override;
  std::vector<Chunk> Chunks(int group,
                            const std::vector<int>& leaves) const override;
  int Leaves() const override { return metadata_->num_columns(); }
  bool IsAllNull(int group, int leaf) const override;

 private:
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::shared_ptr<arrow::Schema> schema_;
};

std::shared_ptr<arrow::Schema> ImportNode(const ArrowNode& node);
// It is a MergeFields.
MergedField MergeWithArrow(const ArrowNode& fields);

}  // namespace pipeline::internal

#endif  // PIPELINE_PARQUET_LIBPARQUET_FOOTER_H_
