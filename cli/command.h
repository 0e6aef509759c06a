// The infeed command, for the stand-alone program and for Python's to call.

#ifndef PIPELINE_CLI_COMMAND_H_
#define PIPELINE_CLI_COMMAND_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::cli {

struct ParquetRequest {
  std::vector<std::string> files;
  std::vector<std::string> only;  // Names among those files, or none for all.
  std::vector<std::string> columns;
  std::map<std::string, std::string> defaults;  // As they were typed.
  int64_t max_shards = 0;
};
// Only Python can supply this, since it takes pyarrow.
struct ParquetReader {
  // The names of the files that a table consists of.
  std::function<std::vector<std::string>(const ParquetRequest&)> list{};
  std::function<Dataset(const ParquetRequest&)> read{};
};

// `arguments` are those after the program's name. Returns the exit status, or
// ends the process by the signal that interrupted it.
int RunCommand(const std::vector<std::string>& arguments,
               const ParquetReader& read_parquet = {});

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_COMMAND_H_
