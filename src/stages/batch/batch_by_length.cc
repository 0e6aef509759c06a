// Sorts each window by length, cuts it into batches that fill a budget, and
// gives those in a random order.

#include <algorithm>
#include <cmath>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/stages/batch/batch_layout.h"
#include "src/stages/batch/collate_groups.h"
#include "src/stages/common/scalar_key.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<TooLong> = std::array{"error", "drop", "alone"};

namespace {

constexpr std::string_view kKind = "batch_by_length";

std::string Describe(const std::vector<std::string>& fields, LengthLimit budget,
                     const BatchByLengthOptions& options) {
  if (budget.whole()) CheckPositive("The budget", *budget.whole());
  if (!std::isfinite(budget.value()) || budget.value() <= 0) {
    FailArgument("The budget is {}, but must be finite and above 0.",
                 budget.value());
  }
  CheckPositive(fmt::format("A {}'s window", kKind), options.window);
  std::string text = fmt::format(
      "{}, budget={}, window={}, seed={}", BatchLayout::DescribeFields(fields),
      budget.ToString(), options.window, options.seed);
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
  BatchByLengthOp(OpInfo info, OpPtr input, RowMapping rows,
                  const std::vector<std::string>& fields, LengthLimit budget,
                  const BatchByLengthOptions& options)
      : RegroupOp(std::move(info), std::move(input), rows),
        arguments_(Describe(fields, budget, options)),
        budget_(budget.whole().value_or(1)),
        value_budget_(budget.value()),
        options_(options),
        keys_(schema(), [fields, budget,
                         axis = options.axis](const Schema& given) {
          auto key = std::make_shared<const ScalarKey>(given, fields, axis);
          if (key->empty()) budget.Whole("The budget");
          return key;
        }) {
    ChangeTraits().order = {.random_draws = 1, .reorders = true};
    if (only_groups()) return;
    layouts_.emplace(BatchLayout::For(
        this->input(), {options.batch, -1, fields, options.axis}));
    if (layouts_->known() != nullptr) SetSchema(layouts_->known()->schema());
    BatchLayout::UpdateRoles(this->input(), options.batch, ChangeRoles());
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  Upgrade SinceVersion1() const override {
    return {.options = {"pad", "axis"}};
  }

  int64_t budget() const { return budget_; }
  const BatchByLengthOptions& options() const { return options_; }
  double value_budget() const { return value_budget_; }
  const PerSchema<ScalarKey>& keys() const { return keys_; }
  // Null if it only groups.
  std::shared_ptr<const BatchLayout> LayoutFor(const SchemaPtr& schema) const {
    return layouts_ ? layouts_->For(schema) : nullptr;
  }

  // The rows of a full batch that is padded to `length`.
  size_t SizeFor(int64_t length) const {
    return std::clamp<int64_t>(budget_ / std::max<int64_t>(length, 1), 1,
                               options_.max_size.value_or(INT64_MAX));
  }
  // Likewise, if the largest scalar is `value`.
  size_t SizeForValue(double value) const {
    const auto most = static_cast<double>(std::min<int64_t>(
        {options_.max_size.value_or(INT64_MAX), options_.window, INT32_MAX}));
    return static_cast<size_t>(
        value > 0 ? std::clamp(value_budget_ / value, 1.0, most) : most);
  }

 private:
  std::string arguments_;
  int64_t budget_;
  double value_budget_;  // For a scalar.
  BatchByLengthOptions options_;
  PerSchema<ScalarKey> keys_;
  std::optional<PerSchema<BatchLayout>> layouts_;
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
  Grouping Group(const Window& window) const override {
    // A window of only damaged rows has no fields.
    const std::shared_ptr<const ScalarKey> scalar =
        window.schema->empty() ? nullptr : op_->keys().For(window.schema);
    Grouping grouping =
        scalar && scalar->empty()
            ? GroupByLength(window, *op_->LayoutFor(window.schema))
            : GroupByValue(window, scalar.get());
    Permute(grouping.groups, Hash({key_, window.hash.bits()}));
    return grouping;
  }

  void Prepare(const SchemaPtr& schema) override {
    scalar_ = op_->keys().For(schema);
    layout_ = op_->LayoutFor(schema);
  }

  Grouping GroupByLength(const Window& window,
                         const BatchLayout& layout) const {
    Grouping grouping;
    const std::vector<int64_t> lengths =
        Measure(window, layout, grouping.error);
    const std::vector<uint32_t> order = LongestFirst(lengths);
    grouping.rows.reserve(order.size());
    for (const uint32_t index : order) {
      const Window::Row row = window.rows[index];
      grouping.rows.push_back({window.parts[row.part].block.get(), row.row});
    }
    Cut(grouping, [&](size_t first) {
      const int64_t length = lengths[order[first]];
      return std::pair(op_->SizeFor(length), length > op_->budget());
    });
    return grouping;
  }

  // The damaged rows, which a later stage skips, make one more group.
  Grouping GroupByValue(const Window& window, const ScalarKey* scalar) const {
    Grouping grouping;
    std::vector<std::pair<double, RowRef>> rows;
    std::vector<RowRef> damaged;
    rows.reserve(window.size());
    for (const auto [part, index] : window.rows) {
      const RowRef row = {window.parts[part].block.get(), index};
      if (row.block->FaultAt(index) != nullptr) {
        damaged.push_back(row);
        continue;
      }
      const double value = scalar->Of(*row.block, index);
      grouping.error = CheckValue(*scalar, row, value);
      if (grouping.error) break;
      rows.emplace_back(value, row);
    }
    std::stable_sort(
        rows.begin(), rows.end(),
        [](const auto& a, const auto& b) { return a.first > b.first; });
    for (const auto& item : rows) grouping.rows.push_back(item.second);
    Cut(grouping, [&](size_t first) {
      const double value = rows[first].first;
      return std::pair(op_->SizeForValue(value), IsOverBudget(*scalar, value));
    });
    if (damaged.empty()) return grouping;
    grouping.rows.insert(grouping.rows.end(), damaged.begin(), damaged.end());
    grouping.groups.push_back({static_cast<uint32_t>(rows.size()),
                               static_cast<uint32_t>(grouping.rows.size())});
    return grouping;
  }

  // Makes groups of the sorted rows. `limits(first)` gives the size of a batch
  // that begins with that row, and whether the row is over the budget.
  void Cut(Grouping& grouping, const auto& limits) const {
    const size_t rows = grouping.rows.size();
    for (size_t begin = 0, end = 0; begin < rows; begin = end) {
      const auto [size, too_long] = limits(begin);
      end = std::min(begin + size, rows);
      if (too_long && op_->options().too_long == TooLong::kDrop) {
        ++grouping.dropped;
      } else if (end - begin < size && op_->options().batch.drop_remainder) {
        grouping.dropped += end - begin;
      } else {
        grouping.groups.push_back(
            {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
      }
    }
  }

  bool IsOverBudget(const ScalarKey& scalar, double value) const {
    return value > op_->value_budget() &&
           value > scalar.Rounded(op_->value_budget());
  }

  // The error for a row that is refused, or null.
  std::exception_ptr CheckValue(const ScalarKey& scalar, RowRef row,
                                double value) const {
    if (std::isnan(value) || value < 0) {
      return Refuse(row, fmt::format("The record's {}, which is no length. "
                                     "filter_length drops such records.",
                                     scalar.Describe(value)));
    }
    if (!IsOverBudget(scalar, value) ||
        op_->options().too_long != TooLong::kError)
      return nullptr;
    return Refuse(
        row, fmt::format("The record's {}, which is over the budget of {}. Set "
                         "too_long to drop it or to send it alone.",
                         scalar.Describe(value), op_->value_budget()));
  }

  // The padded lengths of the rows, up to the first that is refused.
  std::vector<int64_t> Measure(const Window& window, const BatchLayout& layout,
                               std::exception_ptr& error) const {
    std::vector<int64_t> lengths;
    lengths.reserve(window.size());
    for (const auto [part, index] : window.rows) {
      const RowRef row = {window.parts[part].block.get(), index};
      const int64_t length = layout.PaddedLength(row);
      if (length > op_->budget() &&
          op_->options().too_long == TooLong::kError) {
        error = Refuse(
            row, fmt::format("The record's length is {}, or {} when padded, "
                             "which is over the budget of {}. Use truncate, or "
                             "set too_long to drop it or to send it alone.",
                             layout.Length(row), length, op_->budget()));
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
    const size_t size = SizeOf(grouping->Rows(begin)[0]);
    return
        [this, layout = layout_, grouping = std::move(grouping), begin, size] {
          const std::span<const RowRef> rows = grouping->Rows(begin);
          if (only_groups()) return MarkedGroup(rows, size);
          return layout->Gather(rows, {size}, *op_, context(), epoch());
        };
  }

  // The rows of a full batch that begins with this one.
  size_t SizeOf(RowRef first) const {
    if (first.block->FaultAt(first.row) != nullptr) return 1;
    return scalar_->empty()
               ? op_->SizeFor(layout_->PaddedLength(first))
               : op_->SizeForValue(scalar_->Of(*first.block, first.row));
  }

  const BatchByLengthOp* op_;
  uint64_t key_;
  std::shared_ptr<const ScalarKey> scalar_;
  std::shared_ptr<const BatchLayout> layout_;
};

std::unique_ptr<Stage> BatchByLengthOp::Open(const OpenArgs& args) const {
  if (args.downstream.padding_only != nullptr && layouts_) {
    // A padding batch has two rows, the fewest that batch normalisation takes.
    // To fill the budget with short rows could take very many.
    const auto frame_for = [this](int64_t length) {
      return BatchFrame{std::min<size_t>(SizeFor(length), 2)};
    };
    return OpenPaddingBatch(*this, *layouts_, frame_for, args);
  }
  return std::make_unique<BatchByLengthStage>(
      *this, RandomKey(options_.seed, args), args);
}

Dataset MakeBatchByLength(const OpPtr& input,
                          const std::vector<std::string>& fields,
                          LengthLimit budget,
                          const BatchByLengthOptions& options,
                          const Location& at) {
  const DeferredOps deferred(input, Drops::kDamage, fields);
  if (const Op& op = *deferred.input();
      op.traits().passes.repeats &&
      DeferredOps(op.inputs()[0], Drops::kDamage, deferred.fields())
          .by_numbers()) {
    OpInfo::Create("BatchByLength", at).Annotating([&] {
      FailArgument(
          "The batches cannot be chosen ahead of {}, so the window would hold "
          "decoded records. Put repeat after this stage.",
          op.info().label());
    });
  }
  if (!deferred.by_numbers()) {
    return MakeDataset<BatchByLengthOp>("BatchByLength", at, input,
                                        RowMapping::kBatches, fields, budget,
                                        options);
  }
  const Dataset groups = MakeDataset<BatchByLengthOp>(
      "BatchByLength", at, deferred.input(), RowMapping::kGroups,
      deferred.fields(), budget, options);
  return CollateGroups(deferred.ApplyTo(groups),
                       {.options = options.batch,
                        .padding_rows = options.max_size == 1 ? 1U : 2U},
                       OpOf(groups)->info().location);
}

const Factory kBatchByLengthFactory("batch_by_length", [](CallReader& call) {
  BatchByLengthOptions options = {.batch = ReadBatchOptions(call)};
  call.Read("window", options.window);
  call.Read("seed", options.seed);
  call.Read("max_size", options.max_size);
  call.Read("too_long", options.too_long);
  call.Read("axis", options.axis);
  return MakeBatchByLength(
      OpOf(call.input()), call.Get<std::vector<std::string>>("fields"),
      LengthLimit::Of(call.Get<Scalar>("budget")), options, call.at());
});

}  // namespace
}  // namespace internal

Dataset Dataset::BatchByLength(const std::vector<std::string>& fields,
                               int64_t budget,
                               const BatchByLengthOptions& options,
                               const Location& at) const {
  return internal::MakeBatchByLength(op_, fields, internal::LengthLimit(budget),
                                     options, at);
}

Dataset Dataset::BatchByValue(const std::vector<std::string>& fields,
                              double budget,
                              const BatchByLengthOptions& options,
                              const Location& at) const {
  return internal::MakeBatchByLength(op_, fields, internal::LengthLimit(budget),
                                     options, at);
}

}  // namespace pipeline
