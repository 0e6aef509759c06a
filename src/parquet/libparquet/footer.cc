#include "src/parquet/libparquet/footer.h"

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/statistics.h>

#include "pipeline/error.h"
#include "pipeline/sniff.h"

namespace pipeline::internal {
namespace {

ArrowNode NodeOfSchema(const arrow::Schema& schema) {
  ArrowSchema exported{};
  CheckArrow(arrow::ExportSchema(*schema.RemoveMetadata(), &exported));
  const std::unique_ptr<ArrowSchema, void (*)(ArrowSchema*)> held(
      &exported, exported.release);
  return ArrowNode::From(exported);
}

}  // namespace

LibparquetFooter::LibparquetFooter(
    const TableFile& file, const std::shared_ptr<ParquetSource>& source) {
  const std::string name = ShownFile(file.info.name);
  const std::string what = name + " cannot be read as Parquet";
  try {
    metadata_ =
        source->Guarded(what, [&] { return parquet::ReadMetaData(source); });
  } catch (const Error& error) {
    if (error.code() != Code::kDataLoss) throw;
    const auto head = source->Guarded(
        what, [&] { return ArrowValue(source->ReadAt(0, kSniffedBytes)); });
    const std::string start = head->ToString();
    const std::string other = WhatFileIs(start);
    if (other.empty() || SniffFile(start).kind == FileKind::kParquet) throw;
    throw Error(Code::kDataLoss, what + ": it is " + other);
  }
  source->Guarded("The columns of " + name + " cannot be read", [&] {
    CheckArrow(parquet::arrow::FromParquetSchema(
        metadata_->schema(), parquet::default_arrow_reader_properties(),
        metadata_->key_value_metadata(), &schema_));
  });
}

ArrowNode LibparquetFooter::Stored() const { return NodeOfSchema(*schema_); }

std::optional<std::string> LibparquetFooter::Pandas() const {
  const auto& values = metadata_->key_value_metadata();
  const int place = values ? values->FindKey("pandas") : -1;
  return place < 0 ? std::nullopt : std::optional(values->value(place));
}

std::vector<ParquetFooter::Group> LibparquetFooter::Groups() const {
  std::vector<Group> groups(metadata_->num_row_groups());
  for (int i = 0; i < std::ssize(groups); ++i) {
    const auto group = metadata_->RowGroup(i);
    groups[i] = {group->num_rows(), group->total_byte_size()};
  }
  return groups;
}

std::vector<std::string> LibparquetFooter::LeafPaths() const {
  std::vector<std::string> paths(Leaves());
  for (int leaf = 0; leaf < Leaves(); ++leaf)
    paths[leaf] = metadata_->schema()->Column(leaf)->path()->ToDotString();
  return paths;
}

std::vector<ParquetFooter::Chunk> LibparquetFooter::Chunks(
    int group, const std::vector<int>& leaves) const {
  const auto about = metadata_->RowGroup(group);
  std::vector<Chunk> chunks;
  for (const int leaf : leaves) {
    const auto chunk = about->ColumnChunk(leaf);
    chunks.push_back({parquet::TypeToString(chunk->type()), chunk->num_values(),
                      chunk->total_uncompressed_size()});
  }
  return chunks;
}

bool LibparquetFooter::IsAllNull(int group, int leaf) const {
  const auto about = metadata_->RowGroup(group);
  const auto chunk = about->ColumnChunk(leaf);
  const auto statistics = chunk->is_stats_set() ? chunk->statistics() : nullptr;
  return statistics && statistics->HasNullCount() &&
         statistics->null_count() == chunk->num_values();
}

std::shared_ptr<arrow::Schema> ImportNode(const ArrowNode& node) {
  ArrowSchema exported{};
  node.Export(&exported);
  return ArrowValue(arrow::ImportSchema(&exported));
}

MergedField MergeWithArrow(const ArrowNode& fields) {
  const std::shared_ptr<arrow::Schema> all = ImportNode(fields);
  std::vector<std::shared_ptr<arrow::Schema>> schemas;
  for (const auto& field : all->fields())
    schemas.push_back(arrow::schema({field}));
  const auto merged =
      arrow::UnifySchemas(schemas, arrow::Field::MergeOptions::Permissive());
  if (!merged.ok()) return {std::nullopt, merged.status().message()};
  return {NodeOfSchema(**merged).children.at(0), ""};
}

}  // namespace pipeline::internal
