// Reads JSON into columns, with simdjson. It checks all of a text, wanted or
// not, and takes what Python's json module writes: NaN, Infinity, integers of
// any size, and lone surrogates, which become U+FFFD. Not thread-safe.

#ifndef PIPELINE_TEXT_JSON_PARSER_H_
#define PIPELINE_TEXT_JSON_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "src/text/json_paths.h"
#include "src/text/table_builder.h"

namespace pipeline::internal {

// Throws InvalidArgument if nesting that deep could overflow a thread's stack.
void CheckJsonDepth(int64_t max_depth);

// The methods throw TextFault.
class JsonParser {
 public:
  // A value's text, with either its key in the object or the index of the
  // wanted name that led to it.
  struct Member {
    std::string_view key;
    std::optional<size_t> field;
    std::string_view text;
  };

  explicit JsonParser(int64_t max_depth);
  ~JsonParser();

  // Sets the columns that an object has values for, other than null. If
  // `exhaustive`, a key that leads to no column is an error.
  void ReadObject(std::string_view text, const JsonPaths& paths,
                  bool exhaustive, std::span<TableColumn> columns, size_t row);
  // Likewise, for one value of any kind.
  void ReadValue(std::string_view text, TableColumn& column, size_t row);
  // Lists an object's own values, and those that `paths` lead to. They last
  // until the next call.
  std::span<const Member> Survey(std::string_view text, const JsonPaths& paths);
  // Returns whether the text has a lone surrogate.
  bool Check(std::string_view text);

 private:
  class Walker;
  std::unique_ptr<Walker> walker_;
};

// Throws InvalidArgument, naming the field, unless `text` is one JSON value.
// Returns whether it needs ReplaceLoneSurrogates().
bool CheckJson(std::string_view field, std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_TEXT_JSON_PARSER_H_
