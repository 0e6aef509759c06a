#include "src/stages/user/own_block.h"

#include <algorithm>
#include <map>
#include <utility>

#include "src/data/row_selection.h"

namespace pipeline {
namespace internal {

OwnBlock::OwnBlock(const TransformInfo& info, const Schema& fields,
                   Block& block, TransformContext& context)
    : info_(&info),
      block_(&block),
      context_(&context),
      inputs_(block.columns.size()),
      counts_(info.rows == OutputRows::kOne ? 0 : block.rows()),
      output_rows_(info.rows == OutputRows::kOne ? block.rows() : 0) {
  for (const std::string& name : info.writes) {
    outputs_.emplace_back(fields[FieldIndex(fields, name)], output_rows_,
                          context.pool());
  }
}

std::vector<Column> OwnBlock::Run(const pipeline::Transform& transform) {
  RowBlock rows(*this);
  transform.Apply(rows);
  FailUnwrittenRows();
  std::vector<Column> columns;
  columns.reserve(outputs_.size());
  for (OwnOutput& output : outputs_) columns.push_back(output.Finish());
  if (info_->rows == OutputRows::kOne) return columns;
  if (!block_->faults.empty()) ReplaceOutputsOfFailedRows(columns);
  if (info_->rows == OutputRows::kAny) {
    context_->RepeatRows(*block_, counts_);
  } else {
    FilterRows(*block_, context_->pool(),
               [&](size_t row) { return counts_[row] > 0; });
  }
  return columns;
}

void OwnBlock::FailUnwrittenRows() {
  size_t passed = 0;  // Input rows, and the output rows that they have.
  size_t first = 0;
  context_->ForEachRow(*block_, [&](size_t row) {
    for (; passed < row; ++passed) first += OutputsOf(passed);
    for (const OwnOutput& output : outputs_) {
      for (size_t i = 0; i < OutputsOf(row); ++i) {
        if (output.IsWritten(first + i)) continue;
        FailMisuse("The transform wrote no value of {} for this record.",
                   Quote(output.field().name));
      }
    }
  });
}

// A failed row stays one row, however many outputs it had been given.
void OwnBlock::ReplaceOutputsOfFailedRows(std::vector<Column>& columns) const {
  Block written(NoFields());
  written.columns = std::exchange(columns, {});
  std::vector<RowRange> ranges;
  uint32_t first = 0;
  size_t rows = 0;
  for (size_t row = 0; row < counts_.size(); first += counts_[row++]) {
    const bool failed = block_->FaultAt(row) != nullptr;
    if (!failed && counts_[row] == 0) continue;
    ranges.push_back(failed ? RowRange{nullptr, 0, 1}
                            : RowRange{&written, first, counts_[row]});
    rows += ranges.back().count;
  }
  const RowRange all = {&written, 0, first};
  for (size_t i = 0; i < outputs_.size(); ++i) {
    ColumnBuilder column(outputs_[i].field(), rows, &context_->pool());
    column.Gather(i, ranges, {&all, first > 0 ? 1U : 0U});
    columns.push_back(column.Finish());
  }
}

}  // namespace internal

using internal::FailMisuse;

void RowBlock::ForEachRow(const std::function<void(size_t row)>& visit) {
  if (std::exchange(block_->is_visiting_, true))
    FailMisuse("The transform calls ForEachRow() within ForEachRow().");
  block_->context_->ForEachRow(*block_->block_, [&](size_t row) {
    try {
      visit(row);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      internal::RethrowFailedAllocation();
      internal::Fail(Code::kUnknown, "{}", error.what());
    }
  });
  block_->is_visiting_ = false;
}

ColumnReader RowBlock::Read(std::string_view name) {
  const internal::Block& block = *block_->block_;
  const auto field = std::ranges::find(*block.schema, name, &Field::name);
  if (field == block.schema->end()) {
    FailMisuse("The transform reads {}, but the fields are {}.",
               internal::Quote(name),
               internal::Join(*block.schema, internal::FieldString));
  }
  const size_t index = field - block.schema->begin();
  std::optional<internal::OwnInput>& input = block_->inputs_[index];
  return ColumnReader(
      input ? *input : input.emplace(block, index, block_->context_->pool()));
}

ColumnWriter RowBlock::Write(std::string_view name) {
  for (internal::OwnOutput& output : block_->outputs_) {
    if (output.field().name == name) return ColumnWriter(output);
  }
  FailMisuse("The transform writes {}, so its writes must name it.",
             internal::Quote(name));
}

size_t RowBlock::AddOutput(size_t row) {
  const OutputRows kind = block_->info_->rows;
  internal::CheckLiveRow(*block_->block_, row);
  if (kind != OutputRows::kAny && block_->OutputsOf(row) > 0) {
    FailMisuse(
        "The transform calls AddOutput() more often than its OutputRows "
        "allows.");
  }
  if (row < block_->last_added_)
    FailMisuse("The transform calls AddOutput() out of the rows' order.");
  if (block_->output_rows_ == INT32_MAX) {
    internal::Fail(Code::kResourceExhausted,
                   "The transform makes too many rows of one block.");
  }
  block_->last_added_ = row;
  ++block_->counts_[row];
  return block_->output_rows_++;
}

RowRandom RowBlock::Random(size_t row) const {
  const std::optional<uint64_t>& seed = block_->info_->seed;
  if (!seed) FailMisuse("The transform calls Random(), but has no seed.");
  internal::CheckLiveRow(*block_->block_, row);
  return RowRandom(
      block_->context_->RowKey(*seed, block_->block_->addresses[row]));
}

std::shared_ptr<void>& RowBlock::StateOf(std::type_index type) {
  using States = std::map<std::type_index, std::shared_ptr<void>>;
  return block_->context_->WorkerState<States>()[type];
}

std::stop_token RowBlock::stop_token() const {
  return block_->context_->stop_token();
}

uint64_t RowRandom::Below(uint64_t bound) {
  if (bound == 0) FailMisuse("No random number is below 0.");
  return internal::RandomBelow(key_, drawn_++, bound);
}

double RowRandom::Uniform() {
  return static_cast<double>(Below(uint64_t{1} << 53)) * 0x1p-53;
}

}  // namespace pipeline
