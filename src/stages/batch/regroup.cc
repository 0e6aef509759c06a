#include "src/stages/batch/regroup.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace pipeline::internal {

RegroupStage::Task RegroupStage::EndWith(const std::exception_ptr& error) {
  ended_ = true;
  return [error] { return Tombstone(error); };
}

std::exception_ptr RegroupStage::ErrorAt(RowRef tombstone) const {
  const Fault& fault = *tombstone.block->NextFault(tombstone.row);
  if (op_->IsInterruptedBy(fault)) std::rethrow_exception(fault.error);
  return fault.error;
}

std::exception_ptr RegroupStage::Refuse(RowRef row,
                                        const std::string& message) const {
  return std::make_exception_ptr(op_->info().Annotate(
      Error(Code::kInvalidArgument, message), row.address()));
}

RegroupStage::Task WindowGroupStage::Plan() {
  while (!current_ || given_ == current_->grouping.groups.size()) {
    if (current_ && current_->grouping.error) {
      return EndWith(current_->grouping.error);
    }
    current_ = nullptr;
    if (context().stopped()) return nullptr;  // Every row may be dropped.
    std::shared_ptr<const Grouped> next = input_.Take();
    if (!next) return nullptr;
    Start(*next);
    current_ = std::move(next);
  }
  const auto& [window, grouping] = *current_;
  const size_t begin = given_;
  given_ =
      std::min(grouping.groups.size(), begin + GroupsPerTask(window, grouping));
  input_.ReadAhead(window.size() * given_ / grouping.groups.size());
  std::shared_ptr<const Cursor> cursor = window.CursorAfter(begin);
  if (only_groups()) cursor = CursorAt({cursor, 0});
  return [fill = Fill({current_, &grouping}, begin, given_),
          cursor = std::move(cursor)] {
    Block block = fill();
    block.cursor = cursor;
    return block;
  };
}

std::shared_ptr<const WindowGroupStage::Grouped> WindowGroupStage::GroupWindow(
    Window window) const {
  const Window::Row first = window.rows[0];
  const Fault* fault = window.parts[first.part].block->FaultAt(first.row);
  Grouping grouping;
  if (fault != nullptr && IsFatal(*fault)) {
    grouping.error = fault->error;
  } else {
    grouping = Group(window);
  }
  return std::make_shared<const Grouped>(
      Grouped{std::move(window), std::move(grouping)});
}

void WindowGroupStage::Start(const Grouped& grouped) {
  const auto& [window, grouping] = grouped;
  given_ = window.resumed.value_or(0);
  if (given_ > grouping.groups.size()) FailOtherRecords();
  if (!window.resumed) CountDropped(grouping.dropped);
  if (!grouping.groups.empty() && !window.schema->empty())
    Prepare(window.schema);
}

std::vector<uint32_t> LongestFirst(std::span<const int64_t> lengths) {
  std::vector<uint32_t> order(lengths.size());
  if (lengths.empty()) return order;
  const int64_t longest = *std::max_element(lengths.begin(), lengths.end());
  if (longest > 16 * std::ssize(lengths)) {  // Too sparse to count.
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
      return lengths[a] > lengths[b];
    });
    return order;
  }
  std::vector<uint32_t> starts(longest + 2);
  for (const int64_t length : lengths) ++starts[longest - length + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (uint32_t i = 0; i < lengths.size(); ++i) {
    order[starts[longest - lengths[i]]++] = i;
  }
  return order;
}

}  // namespace pipeline::internal
