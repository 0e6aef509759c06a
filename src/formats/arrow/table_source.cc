#include "src/formats/arrow/table_source.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <utility>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/url.h"
#include "src/formats/arrow/arrow_bounds.h"
#include "src/formats/arrow/arrow_column.h"
#include "src/readers/record_order.h"
#include "src/sharding/assign_splits.h"
#include "src/sharding/fingerprint.h"

namespace pipeline::internal {
namespace {

// The part that holds an item, given where each part begins.
size_t PartHolding(const std::vector<int64_t>& firsts, int64_t item) {
  return std::ranges::upper_bound(firsts, item) - firsts.begin() - 1;
}

}  // namespace

TableSource::TableSource(OpInfo info, ArrowTable table,
                         const ArrowSchema& schema,
                         const ReadArrowOptions& options)
    : Op(std::move(info)), table_(std::move(table)), type_(schema) {
  ListBatches();
  ChooseFields(schema, options);
  OpTraits& traits = ChangeTraits();
  traits.sharding.supported = true;
  traits.order.random_access = true;
  traits.source.why_no_content_hash =
      "the columns that are read of a table may change";
  if (const FileSummary files = SummaryOfFiles(); files.files > 0) {
    traits.source.data_name =
        Quote(files.first) + (files.files > 1 ? " or the files after it" : "");
  }
  std::vector<FileInfo> names;
  names.reserve(table_.files.size());
  for (const ArrowTable::File& file : table_.files)
    names.push_back({file.name, file.size});
  arguments_ = fmt::format("{}records={}, fields={:016x}, sample={:016x}",
                           DescribeRevisions(names), records(),
                           HashArrowFields(fields_), SampleRecords());
  if (const auto& rows = table_.selection) {
    const std::string_view bytes(reinterpret_cast<const char*>(rows->data()),
                                 rows->size_bytes());
    arguments_ += fmt::format(", selection={:016x}", HashBytes(bytes, 0));
  }
}

void TableSource::ListBatches() {
  for (const ArrowTable::File& file : table_.files) {
    for (const ArrowArray* batch : file.batches) {
      // Address::record has room for no more.
      constexpr int64_t kMaxRows = int64_t{1} << 45;
      if (batch->length > kMaxRows - first_rows_.back()) {
        Fail(Code::kDataLoss, "A record batch of {} declares {} rows.",
             Quote(RedactUrl(file.name)), batch->length);
      }
      batches_.push_back(batch);
      first_rows_.push_back(first_rows_.back() + batch->length);
    }
    first_records_.push_back(first_rows_.back());
    stamps_.push_back(StampOf(file.mapped_path));
  }
  if (!table_.selection) return;
  for (const int64_t row : *table_.selection) {
    if (row < 0 || row >= first_rows_.back()) {
      FailArgument("Row {} is selected, but the table has {} rows.", row,
                   first_rows_.back());
    }
  }
  first_records_ = {0, std::ssize(*table_.selection)};
}

void TableSource::ChooseFields(const ArrowSchema& schema,
                               const ReadArrowOptions& options) {
  fields_ = ChooseArrowFields(schema, options);
  Schema fields;
  for (ArrowField& each : fields_) {
    if (std::ranges::count(table_.as_json, each.field.name) > 0)
      each = ArrowField{{each.field.name, DType::kJson}};
    fields.push_back(each.field);
  }
  SetSchema(MakeSchema(std::move(fields)));
}

uint64_t TableSource::SampleRecords() {
  constexpr int64_t kSamples = 16;
  const int64_t count = std::min(kSamples, records());
  if (count == 0) return 0;
  std::vector<int64_t> sample(count);
  for (int64_t i = 1; i < count; ++i)
    sample[i] = (records() - 1) * i / (count - 1);
  const auto pool = std::make_shared<BufferPool>(0);
  const Block block = Read(sample, 0, *pool);
  record_bytes_ = block.bytes() / block.rows() + 1;
  uint64_t hash = 0;
  for (size_t row = 0; row < block.rows(); ++row) {
    if (block.FaultAt(row) == nullptr)
      hash = Hash({hash, HashContent(block, row)});
  }
  return hash;
}

std::optional<TableSource::Stamp> TableSource::StampOf(
    const std::string& path) {
  struct stat file {};
  if (path.empty() || stat(path.c_str(), &file) != 0) return std::nullopt;
  return Stamp{static_cast<int64_t>(file.st_ino), file.st_size,
               file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec};
}

bool TableSource::HasChanged(int32_t file) const {
  const std::optional<Stamp>& first = stamps_[file];
  const std::optional<Stamp> now = StampOf(table_.files[file].mapped_path);
  // A file that was deleted, or replaced by another, stays mapped as it was.
  return first && now && now->front() == first->front() && now != first;
}

Block TableSource::Read(std::span<const int64_t> records, uint32_t copy,
                        BufferPool& pool) const {
  Block block(schema());
  block.addresses.reserve(records.size());
  std::map<size_t, Error> errors;   // By row.
  std::map<int32_t, bool> changed;  // By file.
  std::vector<ArrowRun> runs;
  for (const int64_t record : records) {
    const size_t place = block.rows();
    const auto file = static_cast<int32_t>(PartHolding(first_records_, record));
    const int64_t offset = record - first_records_[file];
    block.addresses.push_back({.origin = this,
                               .file = file,
                               .copy = copy,
                               .record = offset,
                               .offset = offset});
    const int64_t in_table =
        table_.selection ? (*table_.selection)[record] : record;
    const size_t number = PartHolding(first_rows_, in_table);
    const ArrowArray* batch = batches_[number];
    const int64_t row = in_table - first_rows_[number];
    const auto [checked, is_new] = changed.try_emplace(file);
    if (is_new) checked->second = HasChanged(file);
    if (checked->second) {
      errors.try_emplace(
          place, Code::kFailedPrecondition,
          "The file has been modified since it was first seen. If it holds the "
          "same rows, a new Dataset can go on from a saved state.");
    } else if (!IsInBounds(type_, *batch, row, row + 1)) {
      errors.try_emplace(place, Code::kDataLoss,
                         "The row's offsets point outside its record batch.");
    } else if (!runs.empty() && runs.back().batch == batch &&
               runs.back().end == row && !errors.contains(place - 1)) {
      ++runs.back().end;
    } else {
      runs.push_back({batch, row, row + 1, place});
    }
  }
  ArrowProblems problems;
  for (size_t i = 0; i < fields_.size(); ++i) {
    block.columns[i] = GatherArrowColumn(
        fields_[i], {type_, runs, block.rows(), table_.owner}, pool, problems);
  }
  for (const auto& [row, problem] : problems)
    errors.try_emplace(row, Code::kInvalidArgument, problem);
  for (const auto& [row, error] : errors) {
    block.faults.push_back(
        {.row = row,
         .error = std::make_exception_ptr(
             info().Annotate(error, block.addresses[row])),
         .damage = error.code() != Code::kFailedPrecondition});
  }
  // So the disk is waited for here, and no later stage touches the file.
  Compact(block, pool);
  return block;
}

std::optional<int64_t> TableSource::LengthFor(ShardSpec rank) const {
  return ShareOf(records(), rank.rank, rank.world);
}

std::optional<StageState> TableSource::Merge(
    const std::vector<StageState>& states) const {
  return RecordOrder::Merge(states);
}

RecordPlace TableSource::PlaceOf(const Address& address) const {
  const std::string& name = table_.files[address.file].name;
  return {name.empty() ? info().label() : RedactUrl(name), address.offset, -1};
}

FileSummary TableSource::SummaryOfFiles() const {
  if (table_.files[0].name.empty()) return {};
  FileSummary summary = {RedactUrl(table_.files[0].name),
                         std::ssize(table_.files)};
  for (const ArrowTable::File& file : table_.files) summary.bytes += file.size;
  return summary;
}

Dataset ReadArrowTable(ArrowTable table, const ArrowSchema& schema,
                       const ReadArrowOptions& options, const Location& at) {
  // A state takes a step that begins with Read or From for a source.
  const char* type =
      table.files.at(0).name.empty() ? "FromArrowTable" : "ReadArrowFiles";
  return MakeDataset<TableSource>(type, at, std::move(table), schema, options);
}

}  // namespace pipeline::internal
