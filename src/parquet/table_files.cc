// Which files a table consists of, and the columns that their folders stand
// for.

#include <algorithm>
#include <filesystem>
#include <map>

#include "pipeline/internal/parquet_table.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/text.h"
#include "src/base/url.h"
#include "src/parquet/table_folders.h"

namespace pipeline {
namespace internal {
namespace {

struct TableMatch {
  FileInfo info;
  TablePath parts;  // Of its name.
  size_t given;     // How many of its leading folders the spec spells out.
  bool in_folder;

  TablePath Below() const { return {parts.begin() + given, parts.end()}; }
};

// The folders and file name in a path or URL, without a URL's query.
TablePath PartsOfName(std::string_view name) {
  if (IsHttp(name)) name = name.substr(0, name.find('?'));
  TablePath parts;
  while (!name.empty()) {
    const size_t size = std::min(name.find('/'), name.size());
    if (size > 0) parts.emplace_back(name.substr(0, size));
    name.remove_prefix(std::min(size + 1, name.size()));
  }
  return parts;
}

// How many parts both begin with, up to `limit`.
size_t SharedParts(const TablePath& a, const TablePath& b, size_t limit) {
  return std::min<size_t>(std::ranges::mismatch(a, b).in1 - a.begin(), limit);
}

// With U+FFFD for each byte that is not UTF-8.
std::string FolderText(std::string_view encoded) {
  const std::string bytes = PercentDecode(encoded);
  std::string text;
  for (size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<unsigned char>(bytes[at]);
    const size_t size = lead < 0xC0 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    const std::string letter = bytes.substr(at, size);
    const bool valid = IsUtf8(letter);
    text += valid ? letter : "\xEF\xBF\xBD";
    at += valid ? size : 1;
  }
  return text;
}

void SetPartition(TablePartition& partition, TablePartition::value_type entry) {
  for (auto& [column, value] : partition) {
    if (column != entry.first) continue;
    value = std::move(entry.second);
    return;
  }
  partition.push_back(std::move(entry));
}

// Of the parts from `begin` to `end`.
TablePartition PartitionOf(const TablePath& parts, size_t begin, size_t end) {
  TablePartition partition;
  for (size_t i = begin; i < end; ++i) {
    const std::string_view folder = parts[i];
    const size_t sign = folder.find('=');
    if (sign == 0 || sign == std::string_view::npos) continue;
    std::optional<std::string> value = FolderText(folder.substr(sign + 1));
    if (value == "__HIVE_DEFAULT_PARTITION__") value.reset();
    SetPartition(partition, {FolderText(folder.substr(0, sign)), value});
  }
  return partition;
}

// Files that are named in full are taken on trust. Those that are only found
// are checked.
std::vector<TableMatch> MatchTable(const std::string& spec,
                                   int64_t max_shards) {
  std::error_code ignored;
  const bool in_folder =
      spec.ends_with('/') || std::filesystem::is_directory(spec, ignored);
  const std::vector<FileInfo> files = ExpandFiles(
      in_folder ? EscapeWildcards(spec) + (spec.ends_with('/') ? "**" : "/**")
                : spec,
      max_shards);
  const TablePath spelled = PartsOfName(spec);
  std::vector<TableMatch> matches;
  for (const FileInfo& file : files) {
    TablePath parts = PartsOfName(file.name);
    const size_t given = SharedParts(spelled, parts, parts.size() - 1);
    matches.push_back({file, std::move(parts), given, in_folder});
  }
  const bool is_glob = std::ranges::any_of(spelled,
                                           [](const std::string& part) {
                                             return part.find_first_of("*?[") !=
                                                    std::string::npos;
                                           }) &&
                       files.at(0).name != spec;
  if (!in_folder && !is_glob) return matches;
  CheckNoTableFormat(spec, files);
  std::vector<TablePath> paths(matches.size());
  std::ranges::transform(matches, paths.begin(), &TableMatch::Below);
  const std::vector<bool> chosen = ChooseParquet(files, paths, in_folder);
  std::vector<TableMatch> kept;
  paths.clear();
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!chosen[i]) continue;
    paths.push_back(matches[i].Below());
    kept.push_back(std::move(matches[i]));
  }
  if (kept.empty())
    Fail(Code::kNotFound, "There is no Parquet file in {}.", ShownFile(spec));
  CheckOneSplit(spec, paths);
  return kept;
}

// How many parts lead to the table that several specs are of.
size_t RootOfList(const std::vector<TableMatch>& matches) {
  const TablePath& parts = matches[0].parts;
  size_t root = parts.size();
  for (const TableMatch& match : matches)
    root = SharedParts(parts, match.parts, std::min(root, match.given));
  // A list of some partitions of one year has the year too.
  if (!PartitionOf(parts, root, parts.size() - 1).empty()) {
    while (root > 0 && !PartitionOf(parts, root - 1, root).empty()) --root;
  }
  return root;
}

}  // namespace
}  // namespace internal

std::vector<TableFile> ListTable(const std::vector<std::string>& specs,
                                 int64_t max_shards) {
  std::vector<internal::TableMatch> matches;
  for (const std::string& spec : specs) {
    std::ranges::move(internal::MatchTable(spec, max_shards),
                      std::back_inserter(matches));
  }
  if (matches.empty()) internal::FailArgument("There are no Parquet files.");
  std::vector<TableFile> files(matches.size());
  std::map<std::string, size_t> having;
  if (specs.size() > 1) {
    const size_t root = internal::RootOfList(matches);
    for (size_t i = 0; i < files.size(); ++i) {
      const TablePath& parts = matches[i].parts;
      files[i].partition = internal::PartitionOf(parts, root, parts.size() - 1);
      for (const auto& entry : files[i].partition) ++having[entry.first];
    }
  }
  for (size_t i = 0; i < files.size(); ++i) {
    const internal::TableMatch& match = matches[i];
    TableFile& file = files[i];
    // Folders that are spelled out may have such names by chance, unless every
    // file has them.
    std::erase_if(file.partition, [&](const auto& entry) {
      return having[entry.first] < files.size();
    });
    const TablePartition below =
        internal::PartitionOf(match.parts, match.given, match.parts.size() - 1);
    for (const auto& entry : below)
      internal::SetPartition(file.partition, entry);
    file.has_new_columns =
        file.partition.size() != (match.in_folder ? below.size() : 0);
    file.info = match.info;
    std::error_code error;
    if (std::filesystem::exists(file.info.name, error)) {
      const std::string path = std::filesystem::absolute(file.info.name, error);
      file.path = error ? file.info.name : path;
    }
  }
  return files;
}

}  // namespace pipeline
