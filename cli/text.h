// Sizes and tables for a terminal.

#ifndef PIPELINE_CLI_TEXT_H_
#define PIPELINE_CLI_TEXT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/printable.h"

namespace pipeline::cli {

// "12.3 MB".
std::string ByteCount(int64_t bytes);

// Lines of left-aligned columns. The cells are made printable.
using Rows = std::vector<std::vector<std::string>>;
std::string Table(Rows rows);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_TEXT_H_
