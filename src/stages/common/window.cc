#include "src/stages/common/window.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/op_metrics.h"
#include "src/engine/resume/held_rows.h"

namespace pipeline::internal {
namespace {

constexpr size_t kReadAheadBytes = size_t{256} << 10;
constexpr int64_t kMaxWindow = INT32_MAX;

}  // namespace

void FailOtherRecords() {
  Fail(Code::kFailedPrecondition,
       "The records at the saved position are not those that were there when "
       "the state was saved.");
}

void Window::Add(const BlockPtr& block, size_t begin, size_t end) {
  parts.push_back(
      {block, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
  if (schema->empty()) schema = block->schema;
  bytes += block->bytes() * (end - begin) / block->rows();
  row_count += end - begin;
}

void Window::ListRows() {
  if (!rows.empty()) return;
  rows.resize(row_count);
  Row* next = rows.data();
  AddressHash running;
  for (uint32_t index = 0; index < parts.size(); ++index) {
    const Part& part = parts[index];
    const Address* addresses = part.block->addresses.data();
    for (uint32_t row = part.begin, last = part.end; row < last; ++row) {
      *next++ = {index, row};
      running.Add(addresses[row]);
    }
  }
  hash = running;
}

std::shared_ptr<const Cursor> Window::CursorAfter(size_t given) const {
  return MakeCursor([start = start, end = end, cycle = cycle,
                     size = std::ssize(rows), hash = hash.saved(),
                     given](size_t row) {
    const StageState after = end.Save();
    StageState state = {
        .values = {{"size", {size}},
                   {"hash", {hash}},
                   {"given", {static_cast<int64_t>(given + row + 1)}}},
        .inputs = {start.Save()},
        .tallies = after.Tallies()};
    if (cycle != nullptr) NoteHeldRows(*cycle, after, state);
    return state;
  });
}

WindowFeed::WindowFeed(std::string_view kind, const Op& input, int64_t window,
                       const OpenArgs& args,
                       std::optional<ShuffleRequest> shuffle, bool cuts_rows)
    : op_(&input),
      kind_(kind),
      window_(std::min(window, kMaxWindow)),
      skips_errors_(args.downstream.skips_errors),
      follows_mix_(HasMix(input)),
      cycle_(CycleBehind(input, args)),
      budget_(args.budget()),
      charge_(budget_, Budget::Use::kWindows),
      input_(input, args.ForRereading(args.state.Count("size"), shuffle)),
      next_{.start = input_.position()} {
  if (args.state.empty()) return;
  const int64_t size = args.state.Number("size", static_cast<int64_t>(window_));
  if (size == 0) FailState(fmt::format("a {}'s window is empty", kind));
  saved_ = {static_cast<size_t>(size),
            args.state.Number("hash", AddressHash::kMaxSaved),
            static_cast<size_t>(
                args.state.Number("given", cuts_rows ? UINT32_MAX : size))};
}

std::optional<Window> WindowFeed::Take() {
  if (!Fill(window_, false) || (next_.size() == 0 && !saved_)) {
    return std::nullopt;
  }
  Window window = std::exchange(next_, {.start = input_.position()});
  if (follows_mix_ || cycle_ != nullptr) window.end = next_.start;
  window.cycle = cycle_;
  charge_.Set(0);
  closed_ = false;
  if (saved_) {
    window.ListRows();
    if (window.size() != saved_->size || window.hash.saved() != saved_->hash) {
      FailOtherRecords();
    }
    window.resumed = saved_->given;
    saved_.reset();
  }
  return window;
}

void WindowFeed::ReadAhead(size_t rows) {
  if (!budget_.HasRoom(Budget::Use::kWindows,
                       budget_.BlockBytes(kReadAheadBytes, 16)))
    return;
  Fill(rows, true);
  charge_.Set(next_.bytes);
}

bool WindowFeed::has_full_window() const {
  return !saved_ && next_.size() == window_ &&
         next_.bytes <= budget_.explicit_limit().value_or(SIZE_MAX);
}

// Adds to the next window until it has `rows`. True if it is complete.
bool WindowFeed::Fill(size_t rows, bool early) {
  const size_t size = saved_ ? saved_->size : window_;
  while (!closed_ && next_.size() < std::min(rows, size)) {
    if (!input_.Ready()) {
      if (!early) CheckMemory();
      return input_.done();
    }
    size_t count = std::min(input_.good(), size - next_.size());
    if (count == 0) count = MeetFault(input_.fault());
    if (count > 0) AddRows(count);
    input_.Advance(count);
    if (!early) CheckMemory();
  }
  if (!early) CheckMemory();
  return closed_ || next_.size() == size;
}

void WindowFeed::AddRows(size_t count) {
  const size_t begin = input_.row();
  if (!budget_.PartIsFull(Budget::Use::kWindows))
    return next_.Add(input_.block(), begin, begin + count);
  // In a wide mix blocks are small, and their cursors can outweigh their rows.
  Block rows = Slice(*input_.block(), begin, begin + count);
  rows.cursor = nullptr;
  next_.Add(std::make_shared<const Block>(std::move(rows)), 0, count);
}

// Returns how many rows join the window: 1 for the tombstone, or 0.
size_t WindowFeed::MeetFault(const Fault& fault) {
  if (!fault.IsFatal(skips_errors_)) return 1;
  if (saved_) std::rethrow_exception(fault.error);
  if (op_->IsInterruptedBy(fault)) next_ = {.start = input_.position()};
  closed_ = true;
  return next_.size() == 0 ? 1 : 0;
}

void WindowFeed::CheckMemory() const {
  const std::optional<size_t> limit = budget_.explicit_limit();
  if (limit && next_.bytes > *limit) {
    Fail(Code::kResourceExhausted,
         "A {} window of {} records needs more than the Loader's memory of {} "
         "bytes: the first {} take {}. Give it more, or a smaller window.",
         kind_, window_, *limit, next_.size(), next_.bytes);
  }
}

}  // namespace pipeline::internal
