// ReadParquet() in a build without libparquet.

#include "pipeline/error.h"
#include "pipeline/parquet.h"

namespace pipeline {

Dataset ReadParquet(const Files& /*files*/,
                    const ReadParquetOptions& /*options*/,
                    const Location& /*at*/) {
  throw Error(Code::kFailedPrecondition,
              "This build of infeed lacks the feature `parquet`. Install "
              "libparquet 25 from conda-forge, and build it again with "
              "-Dparquet=enabled -Dparquet_prefix=DIR. See "
              "docs/install.md#parquet-in-c.");
}

}  // namespace pipeline
