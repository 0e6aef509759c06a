// What a table of Parquet files is, whichever library decodes them: pyarrow for
// Python, and libparquet for ReadParquet(). Not for users. It is outside the
// namespace `internal` only so that a shared library exports it.

#ifndef PIPELINE_INTERNAL_PARQUET_TABLE_H_
#define PIPELINE_INTERNAL_PARQUET_TABLE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/filespec.h"

struct ArrowSchema;

namespace pipeline {

// The values of `column=value` folders, from the top down.
using TablePartition =
    std::vector<std::pair<std::string, std::optional<std::string>>>;

struct TableFile {
  FileInfo info;
  // If it is local: its name, whatever the current folder becomes.
  std::optional<std::string> path{};
  TablePartition partition{};
  // Version 1 of the state knew only the columns below a folder that was named.
  bool has_new_columns = false;
};

// The Parquet files that the specs stand for, in order.
std::vector<TableFile> ListTable(const std::vector<std::string>& specs,
                                 int64_t max_shards);

// The parts of a name below a folder, or from a glob's first wildcard on.
using TablePath = std::vector<std::string>;
// Whether it is a document, or something that a writer left behind.
bool IsNoTableData(const TablePath& path, bool in_folder);
// Training on a whole data set from the Hub would train on its test split.
void CheckOneSplit(const std::string& spec,
                   const std::vector<TablePath>& paths);
// Whether the glob matches anything in the folder, which ends in a slash.
bool FolderHolds(const std::string& folder, const std::string& pattern);
// A file's name for a message.
std::string ShownFile(std::string_view name);
// The end of a sentence on what a file is that begins so, if that is known.
std::string WhatFileIs(std::string_view head);

// A copy of an ArrowSchema: a field, or a record batch's struct.
struct ArrowNode {
  static ArrowNode From(const ArrowSchema& schema);
  // The caller must release `out`.
  void Export(ArrowSchema* out) const;
  // The same, for code that lacks the struct's definition.
  ArrowSchema* NewSchema() const;
  static void DeleteSchema(ArrowSchema* schema);
  const std::string* Metadata(std::string_view key) const;

  std::string format;
  std::string name{};
  std::vector<ArrowNode> children{};
  std::vector<ArrowNode> dictionary{};  // None or one.
  std::vector<std::pair<std::string, std::string>> metadata{};
  int64_t flags = 2;  // It may be null.
};

// A file's footer, as a decoder has parsed it. A leaf is a stored column.
class ParquetFooter {
 public:
  struct Group {
    int64_t rows = 0;
    int64_t bytes = 0;  // Uncompressed.
  };
  struct Chunk {
    std::string physical_type;  // As the format names it: "INT32".
    int64_t values = 0;
    int64_t bytes = 0;  // Uncompressed.
  };

  virtual ~ParquetFooter() = default;
  virtual ArrowNode Stored() const = 0;
  virtual int64_t Rows() const = 0;
  // The value of the key "pandas".
  virtual std::optional<std::string> Pandas() const = 0;
  virtual std::vector<Group> Groups() const = 0;
  virtual std::vector<std::string> LeafPaths() const = 0;
  virtual std::vector<Chunk> Chunks(int group,
                                    const std::vector<int>& leaves) const = 0;
  virtual int Leaves() const = 0;
  // Whether its statistics say so.
  virtual bool IsAllNull(int group, int leaf) const = 0;
};

// A field, or why there is none.
using MergedField = std::pair<std::optional<ArrowNode>, std::string>;
// Arrow's permissive promotion of a struct's children, which have one name.
using MergeFields = std::function<MergedField(const ArrowNode& fields)>;
using FooterOf = std::function<std::shared_ptr<ParquetFooter>(size_t file)>;

// A field to whose type each of these can be cast.
MergedField WidestField(std::vector<ArrowNode> fields,
                        const MergeFields& merge);

// The top-level columns that are read, with types that every file's can be cast
// to. It asks for each footer in order, and for some again. `defaults` are the
// fields that have one.
ArrowNode TableSchema(const std::vector<TableFile>& files,
                      const FooterOf& footer_of, const MergeFields& merge,
                      const std::vector<std::string>& columns,
                      const std::vector<std::string>& defaults);

// The top-level columns that hold `columns`, or all that are read by default.
std::vector<std::string> TopColumns(const std::string& file,
                                    const ArrowNode& stored,
                                    const std::vector<std::string>& columns);

// For each row group, the decoded bytes of the columns that are read.
std::vector<int64_t> RowGroupBytes(const ParquetFooter& footer,
                                   const std::vector<std::string>& columns);

// How many rows to decode at a time, of a file with that many leaves.
int64_t RowsPerBatch(const ParquetFooter::Group& group, int leaves);

// A part of a URL. A large one is one column's, and is read in order.
struct DownloadRange {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t read_ahead = 0;
  bool keep_whole = false;
};

// Joins small ranges that lie near each other, and sorts them. They share
// `read_ahead`.
std::vector<DownloadRange> DownloadRanges(
    std::vector<std::pair<int64_t, int64_t>> ranges, int64_t file_size,
    int64_t read_ahead);

// What to read of a row group, and what to add to each of its batches.
struct RowGroupReading {
  // A column that the file lacks. With neither value it is null.
  struct Fill {
    int column = 0;  // In the table's schema.
    std::optional<std::string> text{};
    // The number in the group's first row, and the step.
    std::optional<std::pair<int64_t, int64_t>> range{};
  };
  std::vector<std::string> paths;
  std::vector<Fill> fills;
};

// `unlike` are the columns that the decoder must cast to the table's types.
RowGroupReading PlanReading(const ArrowNode& table, const ArrowNode& stored,
                            const std::set<std::string>& unlike,
                            const std::vector<std::string>& columns,
                            const TablePartition& partition,
                            const ParquetFooter& footer, int group);

}  // namespace pipeline

#endif  // PIPELINE_INTERNAL_PARQUET_TABLE_H_
