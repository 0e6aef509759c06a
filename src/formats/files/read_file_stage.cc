// Reads files ahead, within the budget, though it cannot know their sizes.
//
// The driver gives each task as many rows as recent files suggest. The task
// learns a file's size before it reads it, and ends early if there is no room.
// The rows that it leaves keep their place in the line, and get another task
// when there is. None of this shows in the output.

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <utility>

#include "src/engine/row_feed.h"
#include "src/formats/files/read_file.h"
#include "src/readers/storage.h"

namespace pipeline::internal {
namespace {

constexpr size_t kFetchBytes = size_t{1} << 20;
constexpr size_t kMaxFetchRows = 256;
// For tasks that wait for storage. Each reads its files one after another.
constexpr size_t kMaxWaitingFetches = 64;
constexpr size_t kMaxColdRows = 8;
constexpr size_t kFirstGuessBytes = size_t{128} << 10;
// How many large downloads share the room for requests.
constexpr size_t kDownloadStreams = 4;

// The memory of the files that have been read and not yet given. Thread-safe.
class FetchMemory {
 public:
  explicit FetchMemory(const Budget& budget)
      : budget_(budget), charge_(budget, Budget::Use::kReads) {}

  bool TryTake(size_t bytes, bool needed) {
    const std::lock_guard lock(mutex_);
    // An eighth of the budget is its own, whatever the sources read ahead.
    if (!needed && held_ + bytes > budget_.limit() / 8 &&
        !budget_.HasRoom(Budget::Use::kReads, bytes))
      return false;
    charge_.Set(held_ += bytes);
    return true;
  }
  void Release(size_t bytes) {
    const std::lock_guard lock(mutex_);
    charge_.Set(held_ -= bytes);
  }

 private:
  Budget budget_;
  std::mutex mutex_;
  Budget::Charge charge_;
  size_t held_ = 0;
};

// Some rows of one block. From its launch until it is done, only the task
// touches it, but for the atomics.
struct Fetch {
  BlockPtr input;
  size_t begin = 0;
  size_t end = 0;
  size_t first_bytes = 0;  // The least that its first row takes, if known.

  bool launched = false;
  std::atomic<bool> oldest = false;  // It may then read a row of any size.
  std::atomic<bool> done = false;
  size_t granted = 0;  // Of the FetchMemory.
  size_t refused = 0;  // The bytes of the row for which there was no room.
  BlockPtr result{};
  std::exception_ptr error{};
};

class ReadFileStage : public Stage {
 public:
  ReadFileStage(const ReadFileOp& op, const OpenArgs& args)
      : op_(&op),
        lazy_(args.downstream.lazy_files.first == &op &&
              args.downstream.lazy_files.second == op.result()),
        context_(&args.context),
        task_bytes_(args.budget().BlockBytes(kFetchBytes, 64)),
        memory_(args.budget()),
        disk_(args.context, args.budget(), {}, 1, kHeadBytes),
        network_(args.context, args.budget(), {true, INT64_MAX},
                 kDownloadStreams, kHeadBytes),
        input_(op.input(), args) {}

  BlockPtr Next() override {
    Refill();
    if (line_.empty() || !line_.front()->done) return nullptr;
    SplitOffUnread(0);
    const std::shared_ptr<Fetch> fetch = std::move(line_.front());
    line_.pop_front();
    memory_.Release(fetch->granted);
    if (fetch->error) std::rethrow_exception(fetch->error);
    NoteSizes(*fetch->result);
    Refill();
    return fetch->result;
  }

  bool done() const override { return line_.empty() && input_.done(); }

 private:
  size_t depth() const {
    return has_urls_ || disk_.slow() ? kMaxWaitingFetches
                                     : 2 * context_->threads() + 2;
  }

  void Refill() {
    for (size_t i = 0; i < depth(); ++i) {
      if (i == line_.size()) {
        if (!input_.Ready()) return;
        Insert(i, input_.block(), input_.row(), input_.row() + input_.left());
        input_.Advance(input_.left());
      }
      Fetch& fetch = *line_[i];
      if (i == 0) fetch.oldest = true;
      if (!fetch.launched && !Launch(i)) return;
      if (fetch.done) SplitOffUnread(i);
    }
  }

  Fetch& Insert(size_t place, BlockPtr input, size_t begin, size_t end) {
    Fetch& fetch = **line_.insert(line_.begin() + static_cast<ptrdiff_t>(place),
                                  std::make_shared<Fetch>());
    fetch.input = std::move(input);
    fetch.begin = begin;
    fetch.end = end;
    return fetch;
  }

  // Has the fetch keep only its first `rows`, and puts the others after it.
  Fetch* Split(size_t place, size_t rows) {
    Fetch& fetch = *line_[place];
    const size_t middle = fetch.begin + rows;
    if (middle == fetch.end) return nullptr;
    return &Insert(place + 1, fetch.input, middle,
                   std::exchange(fetch.end, middle));
  }

  void SplitOffUnread(size_t place) {
    const Fetch& fetch = *line_[place];
    if (fetch.error) return;
    if (Fetch* rest = Split(place, fetch.result->rows()))
      rest->first_bytes = fetch.refused;
  }

  void NoteSizes(const Block& result) {
    const size_t rows = result.rows() - result.faults.size();
    if (rows == 0) return;
    row_bytes_ = (3 * row_bytes_ + result.bytes() / rows) / 4;
  }

  bool HasUrl(const Block& block, size_t row) const {
    return block.FaultAt(row) == nullptr &&
           MayHaveUrl(op_->resolver(), block.view(fields_->paths), row);
  }

  // How many rows make a task that reads local files.
  size_t LocalRows(const Fetch& fetch) const {
    const size_t most = std::min(
        std::clamp<size_t>(task_bytes_ / (row_bytes_ + 1), 1,
                           disk_.slow() ? kMaxColdRows : kMaxFetchRows),
        fetch.end - fetch.begin);
    size_t rows = 1;
    while (rows < most && !HasUrl(*fetch.input, fetch.begin + rows)) ++rows;
    return rows;
  }

  // False if there is no room.
  bool Launch(size_t place) {
    const std::shared_ptr<Fetch> fetch = line_[place];
    if (!Prepare(*fetch)) return true;
    const bool remote = HasUrl(*fetch->input, fetch->begin);
    const size_t rows = remote ? 1 : LocalRows(*fetch);
    const size_t bytes = std::max(fetch->first_bytes, rows * row_bytes_);
    if (!memory_.TryTake(bytes, place == 0)) return false;
    Split(place, rows);
    fetch->granted = bytes;
    fetch->launched = true;
    has_urls_ = has_urls_ || remote;
    const bool waits = remote || disk_.slow();
    context_->Launch(
        [this, fetch, fields = fields_, remote] {
          try {
            fetch->result = std::make_shared<const Block>(
                (remote ? network_ : disk_).Run([&] {
                  return Run(*fetch, *fields);
                }));
          } catch (...) {
            fetch->error = std::current_exception();
          }
          fetch->done = true;
        },
        waits ? disk_.io_executor().get() : nullptr, place == 0);
    return true;
  }

  // Finishes a fetch that needs no task. True if it does need one.
  bool Prepare(Fetch& fetch) {
    try {
      if (!fetch.input->columns.empty()) {
        fields_ = op_->fields().For(fetch.input->schema);
        return true;
      }
      fetch.result = fetch.input;  // Only tombstones.
    } catch (const Error&) {
      fetch.error = std::current_exception();
    }
    fetch.launched = fetch.done = true;
    return false;
  }

  Block Run(Fetch& fetch, const FileFields& fields) {
    const auto has_room = [&](size_t total, size_t of_row) {
      const bool is_first = total == of_row;
      if (total <= fetch.granted) return true;
      if ((is_first || total <= 2 * task_bytes_) &&
          memory_.TryTake(total - fetch.granted, is_first && fetch.oldest)) {
        fetch.granted = total;
        return true;
      }
      fetch.refused = of_row;
      return false;
    };
    Block block = FetchFiles(
        {op_->info(), op_->resolver(), fields, op_->max_record_bytes(), lazy_,
         *context_, network_.downloads(), has_room},
        *fetch.input, fetch.begin, fetch.end);
    const size_t kept = std::min(fetch.granted, block.bytes());
    memory_.Release(std::exchange(fetch.granted, kept) - kept);
    return block;
  }

  const ReadFileOp* op_;
  bool lazy_;
  Context* context_;
  size_t task_bytes_;
  FetchMemory memory_;
  Storage disk_;
  Storage network_;
  RowFeed input_;
  std::shared_ptr<const FileFields> fields_;
  std::deque<std::shared_ptr<Fetch>> line_;  // In the order of the rows.
  size_t row_bytes_ = kFirstGuessBytes;      // A moving average.
  bool has_urls_ = false;
};

}  // namespace

std::unique_ptr<Stage> ReadFileOp::Open(const OpenArgs& args) const {
  return std::make_unique<ReadFileStage>(*this, args);
}

}  // namespace pipeline::internal
