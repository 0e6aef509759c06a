// What a folder or a glob may hold beside one table's rows: documents, dead
// files, other splits.

#ifndef PIPELINE_PARQUET_TABLE_FOLDERS_H_
#define PIPELINE_PARQUET_TABLE_FOLDERS_H_

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/internal/parquet_table.h"

namespace pipeline::internal {

// A glob that matches only this folder. Braces keep their meaning.
std::string EscapeWildcards(std::string_view folder);

// For each file and its path, whether to read it. Throws if another may hold
// data.
std::vector<bool> ChooseParquet(const std::vector<FileInfo>& files,
                                const std::vector<TablePath>& paths,
                                bool in_folder);

// Such a table's folder keeps files whose rows were deleted, replaced or never
// committed.
void CheckNoTableFormat(const std::string& spec,
                        const std::vector<FileInfo>& files);

}  // namespace pipeline::internal

#endif  // PIPELINE_PARQUET_TABLE_FOLDERS_H_
