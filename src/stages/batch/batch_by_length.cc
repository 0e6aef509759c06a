// Sorts each window by length, cuts it into batches that fill a budget, and
// gives those in a random order.

#include <algorithm>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<TooLong> = std::array{"error", "drop", "alone"};

namespace {

constexpr std::string_view kKind = "batch_by_length";

std::string Describe(const std::vector<std::string>& fields, int64_t budget,
                     const BatchByLengthOptions& options) {
  CheckPositive("The budget", budget);
  CheckPositive(fmt::format("A {}'s window", kKind), options.window);
  std::string text = fmt::format("{}, budget={}, window={}, seed={}",
                                 BatchLayout::DescribeFields(fields), budget,
                                 options.window, options.seed);
  if (options.max_size) {
    CheckPositive("max_size", *options.max_size);
    text += fmt::format(", max_size={}", *options.max_size);
  }
  if (options.too_long == TooLong::kDrop) text += ", too_long=drop";
  if (options.too_long == TooLong::kAlone) text += ", too_long=alone";
  return text + BatchLayout::Describe(options.batch) +
         DescribeAxis(options.axis);
}

class BatchByLengthOp : public RegroupOp {
 public:
  BatchByLengthOp(OpInfo info, OpPtr input,
                  const std::vector<std::string>& fields, int64_t budget,
                  const BatchByLengthOptions& options)
      : RegroupOp(std::move(info), std::move(input), RowMapping::kBatches),
        arguments_(Describe(fields, budget, options)),
        budget_(budget),
        options_(options),
        layouts_(BatchLayout::For(this->input(),
                                  {options.batch, -1, fields, options.axis})) {
    ChangeTraits().order = {.random_draws = 1, .reorders = true};
    if (layouts_.known() != nullptr) SetSchema(layouts_.known()->schema());
    BatchLayout::UpdateRoles(this->input(), options.batch, ChangeRoles());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override {
    return {.options = {"pad", "axis"}};
  }

  int64_t budget() const { return budget_; }
  const BatchByLengthOptions& options() const { return options_; }
  const PerSchema<BatchLayout>& layouts() const { return layouts_; }

  // The rows of a full batch that is padded to `length`.
  size_t SizeFor(int64_t length) const {
    return std::clamp<int64_t>(budget_ / std::max<int64_t>(length, 1), 1,
                               options_.max_size.value_or(INT64_MAX));
  }

 private:
  std::string arguments_;
  int64_t budget_;
  BatchByLengthOptions options_;
  PerSchema<BatchLayout> layouts_;
};

class BatchByLengthStage : public WindowGroupStage {
 public:
  BatchByLengthStage(const BatchByLengthOp& op, uint64_t key,
                     const OpenArgs& args)
      : WindowGroupStage(kKind, op, op.deferred().input(), op.options().window,
                         args),
        op_(&op),
        key_(key) {}

 private:
  Grouping Group(const Window& window) override {
    if (!layout_) layout_ = op_->layouts().For(window.schema);
    Grouping grouping;
    const std::vector<int64_t> lengths = Measure(window, grouping.error);
    const std::vector<uint32_t> order = LongestFirst(lengths);
    grouping.rows.reserve(order.size());
    for (const uint32_t index : order) {
      const Window::Row row = window.rows[index];
      grouping.rows.push_back({window.parts[row.part].block.get(), row.row});
    }
    for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
      const int64_t length = lengths[order[begin]];
      const size_t size = op_->SizeFor(length);
      end = std::min(begin + size, order.size());
      if (length > op_->budget() && op_->options().too_long == TooLong::kDrop) {
        ++grouping.dropped;
      } else if (end - begin < size && op_->options().batch.drop_remainder) {
        grouping.dropped += end - begin;
      } else {
        grouping.groups.push_back(
            {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
      }
    }
    Permute(grouping.groups, Hash({key_, window.hash.bits()}));
    return grouping;
  }

  // The padded lengths of the rows, up to the first that is refused.
  std::vector<int64_t> Measure(const Window& window,
                               std::exception_ptr& error) const {
    std::vector<int64_t> lengths;
    lengths.reserve(window.size());
    for (const auto [part, index] : window.rows) {
      const RowRef row = {window.parts[part].block.get(), index};
      const int64_t length = layout_->PaddedLength(row);
      if (length > op_->budget() &&
          op_->options().too_long == TooLong::kError) {
        error = Refuse(
            row, fmt::format("The record's length is {}, or {} when padded, "
                             "which is over the budget of {}. Use truncate, or "
                             "set too_long to drop it or to send it alone.",
                             layout_->Length(row), length, op_->budget()));
        break;
      }
      lengths.push_back(length);
    }
    return lengths;
  }

  size_t GroupsPerTask(const Window& /*window*/,
                       const Grouping& /*grouping*/) const override {
    return 1;
  }

  Task Fill(GroupingPtr grouping, size_t begin, size_t /*end*/) const override {
    return [this, layout = layout_, grouping = std::move(grouping), begin] {
      const std::span<const RowRef> rows = grouping->Rows(begin);
      return layout->Gather(rows, {op_->SizeFor(layout->PaddedLength(rows[0]))},
                            *op_, context(), epoch());
    };
  }

  const BatchByLengthOp* op_;
  uint64_t key_;
  std::shared_ptr<const BatchLayout> layout_;
};

std::unique_ptr<Stage> BatchByLengthOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only != nullptr) {
    // A padding batch has two rows, the fewest that batch normalisation takes.
    // To fill the budget with short rows could take very many.
    const auto frame_for = [this](int64_t length) {
      return BatchFrame{std::min<size_t>(SizeFor(length), 2)};
    };
    return OpenPaddingBatch(*this, layouts_, frame_for, args);
  }
  return std::make_unique<BatchByLengthStage>(
      *this, RandomKey(options_.seed, args), args);
}

const Factory kBatchByLengthFactory("batch_by_length", [](CallReader& call) {
  BatchByLengthOptions options = {.batch = ReadBatchOptions(call)};
  call.Read("window", options.window);
  call.Read("seed", options.seed);
  call.Read("max_size", options.max_size);
  call.Read("too_long", options.too_long);
  call.Read("axis", options.axis);
  return call.input().BatchByLength(
      call.Get<std::vector<std::string>>("fields"), call.Get<int64_t>("budget"),
      options, call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::BatchByLength(const std::vector<std::string>& fields,
                               int64_t budget,
                               const BatchByLengthOptions& options,
                               const Location& at) const {
  return internal::MakeDataset<internal::BatchByLengthOp>(
      "BatchByLength", at, op_, fields, budget, options);
}

}  // namespace pipeline
