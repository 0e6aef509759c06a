// What the names in a table's folder say. All ignore case, unless noted.

#ifndef PIPELINE_PARQUET_FILE_NAMES_H_
#define PIPELINE_PARQUET_FILE_NAMES_H_

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace pipeline::internal {

bool IsNamedParquet(std::string_view name);
// As "a.parquet.bak" is.
bool IsNamedParquetCopy(std::string_view name);
bool IsNamedOtherData(std::string_view name);
bool IsNamedDocument(std::string_view name);
// These two mind case.
bool IsWritersMarker(std::string_view name);
bool IsWritersFolder(std::string_view name);

// The words in it by which the Hugging Face Hub tells splits apart.
std::set<std::string> SplitWords(std::string_view text);
// What precedes "-00003-of-00016".
std::optional<std::string> BeforeShardNumber(std::string_view name);

bool IsAllDigits(std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_PARQUET_FILE_NAMES_H_
