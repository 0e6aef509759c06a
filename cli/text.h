// Making text fit for a terminal.

#ifndef PIPELINE_CLI_TEXT_H_
#define PIPELINE_CLI_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::cli {

// `text`, with \xNN for each byte that is not UTF-8 or is part of a character
// that could steer a terminal or reorder a line.
std::string Printable(std::string_view text);
// The same, but line feeds stay.
std::string PrintableLines(std::string_view text);
// `text`, with \xNN for each byte that is not UTF-8.
std::string ValidUtf8(std::string_view text);

// "1,234,567".
std::string Grouped(int64_t number);
// "1 file", "2 files".
std::string Counted(int64_t number, std::string_view noun);
// "12.3 MB".
std::string ByteCount(int64_t bytes);

// Lines of left-aligned columns. The cells are made printable.
using Rows = std::vector<std::vector<std::string>>;
std::string Table(Rows rows);

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_TEXT_H_
