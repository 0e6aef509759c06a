// What a row group takes once decoded, and what is read of it.

#include <algorithm>
#include <numeric>

#include "pipeline/internal/parquet_table.h"
#include "src/parquet/columns.h"

namespace pipeline {
namespace {

int64_t CappedBytes(__int128_t bytes) {
  return static_cast<int64_t>(
      std::clamp<__int128_t>(bytes, 0, int64_t{1} << 62));
}

// A dictionary or runs may store numbers in far less than they take.
int64_t DecodedBytes(const std::vector<ParquetFooter::Chunk>& chunks) {
  __int128_t total = 0;
  for (const ParquetFooter::Chunk& chunk : chunks) {
    const std::string& type = chunk.physical_type;
    int width = 0;
    if (type == "BOOLEAN") width = 1;
    if (type == "INT32" || type == "FLOAT") width = 4;
    if (type == "INT64" || type == "DOUBLE" || type == "INT96") width = 8;
    total +=
        std::max<__int128_t>(chunk.bytes, __int128_t{chunk.values} * width);
  }
  return CappedBytes(total);
}

std::string BeforeFirstDot(const std::string& path) {
  return path.substr(0, path.find('.'));
}

std::vector<std::string> PathsToRead(const ArrowNode& table,
                                     const internal::NamedFields& stored,
                                     const std::set<std::string>& unlike,
                                     const std::vector<std::string>& columns) {
  std::vector<std::string> paths;
  if (columns.empty()) {
    for (const ArrowNode& field : table.children) {
      if (stored.Find(field.name) != nullptr) paths.push_back(field.name);
    }
  }
  std::set<std::string> seen;
  for (const std::string& column : columns) {
    const std::vector<std::string> route = stored.RouteTo(column);
    if (route.empty()) continue;
    std::string path = route[0];
    // Only whole columns can be cast, so then no members are left out.
    if (!unlike.contains(path)) {
      for (size_t i = 1; i < route.size(); ++i) path += "." + route[i];
    }
    if (seen.insert(path).second) paths.push_back(path);
  }
  return paths;
}

}  // namespace

std::vector<int64_t> RowGroupBytes(const ParquetFooter& footer,
                                   const std::vector<std::string>& columns) {
  const std::vector<ParquetFooter::Group> groups = footer.Groups();
  std::vector<int64_t> sizes(groups.size());
  if (groups.empty()) return sizes;
  std::vector<int> leaves;
  if (columns.empty()) {
    // Looking at every column of every row group would be slow.
    const auto sample =
        std::ranges::max_element(groups, {}, &ParquetFooter::Group::rows);
    leaves.resize(footer.Leaves());
    std::iota(leaves.begin(), leaves.end(), 0);
    const __int128_t decoded = DecodedBytes(
        footer.Chunks(static_cast<int>(sample - groups.begin()), leaves));
    for (size_t i = 0; i < groups.size(); ++i) {
      sizes[i] = CappedBytes(groups[i].bytes * decoded /
                             std::max<int64_t>(sample->bytes, 1));
    }
    return sizes;
  }
  std::set<std::string> wanted;
  for (const std::string& path : columns) wanted.insert(BeforeFirstDot(path));
  const std::vector<std::string> paths = footer.LeafPaths();
  for (int leaf = 0; leaf < std::ssize(paths); ++leaf) {
    if (wanted.contains(BeforeFirstDot(paths[leaf]))) leaves.push_back(leaf);
  }
  for (int group = 0; group < std::ssize(groups); ++group)
    sizes[group] = DecodedBytes(footer.Chunks(group, leaves));
  return sizes;
}

int64_t RowsPerBatch(const ParquetFooter::Group& group, int leaves) {
  // A batch costs something for each column, which enough rows must share.
  const __int128_t bytes = std::max<int64_t>(1 << 20, int64_t{leaves} << 11);
  const __int128_t rows =
      bytes * group.rows / std::max<int64_t>(group.bytes, 1);
  return static_cast<int64_t>(std::clamp<__int128_t>(rows + 1, 1, 8192));
}

std::vector<DownloadRange> DownloadRanges(
    std::vector<std::pair<int64_t, int64_t>> ranges, int64_t file_size,
    int64_t read_ahead) {
  constexpr int64_t kMaxGap = 32 << 10;
  constexpr int64_t kMaxMerged = 1 << 20;
  std::ranges::sort(ranges);
  std::vector<DownloadRange> merged;
  for (auto [begin, end] : ranges) {
    begin = std::max<int64_t>(begin, 0);
    end = std::min(end, file_size);
    if (begin >= end) continue;
    if (!merged.empty() && begin - merged.back().end <= kMaxGap &&
        end - merged.back().begin <= kMaxMerged) {
      merged.back().end = end;
    } else {
      merged.push_back({begin, end});
    }
  }
  __int128_t total = 0;
  for (const DownloadRange& range : merged) total += range.end - range.begin;
  for (DownloadRange& range : merged) {
    const __int128_t size = range.end - range.begin;
    range.read_ahead =
        std::max<int64_t>(CappedBytes(read_ahead * size / total), 1 << 20);
    range.keep_whole = size <= kMaxMerged;
  }
  return merged;
}

RowGroupReading PlanReading(const ArrowNode& table, const ArrowNode& stored,
                            const std::set<std::string>& unlike,
                            const std::vector<std::string>& columns,
                            const TablePartition& partition,
                            const ParquetFooter& footer, int group) {
  const internal::NamedFields fields(stored.children);
  RowGroupReading reading = {PathsToRead(table, fields, unlike, columns), {}};
  bool folders_suffice = true;
  for (int column = 0; column < std::ssize(table.children); ++column) {
    const std::string& name = table.children[column].name;
    if (fields.Find(name) != nullptr) continue;
    const auto folder =
        std::ranges::find(partition, name, &TablePartition::value_type::first);
    reading.fills.push_back({column});
    if (folder == partition.end()) {
      folders_suffice = false;
    } else {
      reading.fills.back().text = folder->second;
    }
  }
  if (folders_suffice) return reading;
  const auto ranges = internal::RangeIndexes(footer);
  if (ranges.empty()) return reading;
  const std::vector<ParquetFooter::Group> groups = footer.Groups();
  uint64_t row = 0;
  for (int i = 0; i < group; ++i) row += groups[i].rows;
  for (RowGroupReading::Fill& fill : reading.fills) {
    const auto range = ranges.find(table.children[fill.column].name);
    if (range == ranges.end()) continue;
    const auto [start, step] = range->second;
    fill.range = {static_cast<int64_t>(start + row * step), step};
  }
  return reading;
}

}  // namespace pipeline
