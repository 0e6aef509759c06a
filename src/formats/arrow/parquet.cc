// Parquet, which the Python package decodes with pyarrow for ReadArrow().

#include "src/formats/registry/registry.h"

namespace pipeline::internal {

constinit const FileFormat kParquetFiles = {
    .name = "parquet",
    .title = "Parquet",
    .type = {FileKind::kParquet, "a Parquet file",
             "Read it with read_parquet."},
    .extensions = "parquet parq pq",
    .has_signature =
        [](std::string_view head) { return head.starts_with("PAR1\x15"); },
    .claims_folder = true,
    .records = RecordKind::kColumns,
    .options = "columns defaults",
    .default_compression = Compression::kNone};

}  // namespace pipeline::internal
