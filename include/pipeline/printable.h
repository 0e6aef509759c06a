// Text for people, as the library's errors and reports word it. All functions
// are thread-safe.

#ifndef PIPELINE_PRINTABLE_H_
#define PIPELINE_PRINTABLE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace pipeline {

// Which control characters Escaped() leaves as they are.
enum class KeepControls : uint8_t { kNone, kLineFeeds, kAll };

// `bytes`, with \xNN for each byte that is not UTF-8, or is part of a character
// that could steer a terminal or reorder a line. Escaping twice changes
// nothing.
std::string Escaped(std::string_view bytes,
                    KeepControls keep = KeepControls::kNone);

// "1,234,567".
std::string Grouped(int64_t number);
// "1 file", "2 files", "2 batches".
std::string Counted(int64_t number, std::string_view noun);

}  // namespace pipeline

#endif  // PIPELINE_PRINTABLE_H_
