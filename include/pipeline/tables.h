// Sources for tables that are kept as text: CSV, JSON Lines and JSON.
//
// They read the start of the data when they are called, to check the fields and
// to infer the types that are not given. A later value that does not fit is an
// InvalidArgument with its line and column, which SkipErrors() can drop.

#ifndef PIPELINE_TABLES_H_
#define PIPELINE_TABLES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/compression.h"
#include "pipeline/dataset.h"
#include "pipeline/filespec.h"
#include "pipeline/location.h"
#include "pipeline/source_options.h"

namespace pipeline {

// What is left empty is worked out from each file's first rows.
struct ReadCsvOptions {
  // Types, and defaults for empty cells. A feature that has a shape, or is
  // kJson, is read from a cell that holds JSON.
  Features features{};
  // The fields to give; those without a feature are inferred. By default the
  // features, or else every column, which {"*"} also asks for.
  std::vector<std::string> columns{};
  std::optional<char> separator{};
  // By default there is a header unless other `names` are given, and one that
  // looks like a row of data is refused.
  std::optional<bool> header{};
  // Of all columns, in order. Without them or a header, the features name the
  // columns, or else they are "column_0" and so on.
  std::vector<std::string> names{};
  // Lines above the table, such as a title.
  std::optional<int64_t> skip_lines{};
  // Whether to leave out rows that have only separators, as blank lines are. By
  // default they are kept only if every field is a feature that takes an empty
  // cell.
  std::optional<bool> skip_empty_rows{};
  // If false, a quotation mark is a character like any other. By default
  // quotes count, unless the file suggests that they are text, which is an
  // error.
  std::optional<bool> quoting{};
  // Whether to drop the spaces around unquoted text.
  std::optional<bool> trim{};
  std::optional<char> decimal{};
  std::optional<char> thousands{};
  // Cells that count as empty. By default "NA", "null" and the like do, but
  // only among numbers.
  std::optional<std::vector<std::string>> missing{};
  // A name that iconv knows. UTF-8 needs none, and a byte-order mark overrides
  // it.
  std::string encoding{};
  int64_t max_json_depth = 512;  // Of lists and objects.
  Compression compression = Compression::kAuto;
  SourceOptions source{};
};

// A record per row. Files may differ in dialect and in the order of columns.
Dataset ReadCsv(const Files& files, const ReadCsvOptions& options = {},
                const Location& at = Location::Current());

struct ReadJsonlOptions {
  // A name may be a path, as "answers.0.text" is. A list needs a shape, any of
  // whose sizes may be -1. A default also stands in for null.
  Features features{};
  // The fields to give; those without a feature are inferred. By default the
  // features, or else every key, which {"*"} also asks for.
  std::vector<std::string> columns{};
  // A name that iconv knows. UTF-8 needs none, and a byte-order mark overrides
  // it.
  std::string encoding{};
  int64_t max_json_depth = 512;  // Of lists and objects.
  Compression compression = Compression::kAuto;
  SourceOptions source{};
  // Only for ReadJson(): where the list is, if the file holds an object. It may
  // be a path through objects, as "data.train" is.
  std::string key{};
};

// A record per line that is not blank. Each must hold one object.
Dataset ReadJsonl(const Files& files, const ReadJsonlOptions& options = {},
                  const Location& at = Location::Current());

// The same for files that each hold one list of objects, or have it under a
// key. They are streamed, but not read in pieces.
Dataset ReadJson(const Files& files, const ReadJsonlOptions& options = {},
                 const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_TABLES_H_
