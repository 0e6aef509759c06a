// The work of one task of read_file: reading the files of some rows.

#ifndef PIPELINE_FORMATS_FILES_FETCH_FILES_H_
#define PIPELINE_FORMATS_FILES_FETCH_FILES_H_

#include <cstddef>
#include <cstdint>
#include <functional>

#include "src/data/op_info.h"
#include "src/engine/context.h"
#include "src/formats/files/path_resolver.h"
#include "src/io/downloads.h"

namespace pipeline::internal {

// Where read_file finds the paths, and where it puts the contents.
struct FileFields {
  size_t paths = 0;
  size_t contents = 0;
  SchemaPtr schema;  // The output's.
};

struct FetchJob {
  const OpInfo& op;
  const PathResolver& resolver;
  const FileFields& fields;
  int64_t max_record_bytes;  // Of one row.
  bool lazy;                 // Large local files are given as UnreadFile.
  Context& context;
  Downloads* downloads;
  // Asked before each file is read: may the task hold `total` bytes, of which
  // `of_row` are for the current row? If not, it ends before that row.
  std::function<bool(size_t total, size_t of_row)> has_room;
};

// Returns the rows from `begin` on with their contents, up to `end` or as far
// as there was room. A row whose file cannot be read fails.
Block FetchFiles(const FetchJob& job, const Block& input, size_t begin,
                 size_t end);

// Whether reading the row's files may mean waiting for a server.
bool MayHaveUrl(const PathResolver& resolver, const ColumnView& paths,
                size_t row);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FILES_FETCH_FILES_H_
