// One decoding of a row group, for the spans of it that are wanted, and the
// threads that all sources of a pass decode on.

#ifndef PIPELINE_FORMATS_ARROW_ROW_GROUP_CACHE_H_
#define PIPELINE_FORMATS_ARROW_ROW_GROUP_CACHE_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "src/base/task_host.h"
#include "src/formats/arrow/row_group.h"
#include "src/formats/arrow/row_group_sizes.h"

namespace pipeline::internal {

class RowGroupDecoders {
 public:
  // Counts a decoder's memory while it lives. It first waits until that fits
  // within `limit` beside the others', or until there are none. Thread-safe.
  class Reservation {
   public:
    Reservation(RowGroupDecoders& decoders, int64_t bytes, int64_t limit);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

   private:
    RowGroupDecoders* decoders_;
    int64_t bytes_;
  };

  // Lets its thread decode while it lives, as one of the Loader's number. While
  // the thread waits for a download, another gets the turn. Its waits for
  // storage give up when the pass stops.
  class Turn final : private TaskHost {
   public:
    Turn(RowGroupDecoders& decoders, const Context& context);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { Leave(); }

   private:
    void BeginWait() override { Leave(); }
    void EndWait() override { Enter(); }
    std::stop_token stop_token() const override { return stop_; }
    void Enter();
    void Leave();

    RowGroupDecoders* decoders_;
    size_t max_turns_;
    std::stop_token stop_;
    HostScope scope_{*this};
  };

  // How many row groups may wait for their downloads at once.
  static size_t MaxDownloading(const Context& context);

  // Only the driver calls this. The threads end with the last copy of the
  // pointer.
  static std::shared_ptr<Executor> Threads(Context& context);
  // Likewise, one thread for decoders so large that no two run at once. An
  // allocator keeps what a thread frees for that thread.
  static std::shared_ptr<Executor> ThreadForLarge(Context& context);
  // Likewise, MaxDownloading() threads for the row groups of URLs.
  static std::shared_ptr<Executor> ThreadsForUrls(Context& context);

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  int64_t reserved_ = 0;
  std::condition_variable turn_ended_;
  size_t turns_ = 0;
  std::weak_ptr<Executor> threads_;
  std::weak_ptr<Executor> thread_for_large_;
  std::weak_ptr<Executor> threads_for_urls_;
};

// Decodes the wanted rows of one row group in tasks, and holds them until they
// are taken. Only the driver calls it. It must outlive its tasks, which have
// all ended once every wanted row is taken.
class RowGroupCache {
 public:
  virtual ~RowGroupCache() = default;

  // From 1 to `max_rows` rows, from `row` on, or null if that is not decoded
  // yet.
  virtual std::shared_ptr<Block> Take(int64_t row, int64_t max_rows) = 0;
  // Starts to decode, or goes on. It may get `depth` blocks ahead.
  virtual void ReadAhead(size_t depth) = 0;
  // The memory that it needs from now on.
  virtual int64_t BytesNeeded(const RowGroupSizes& sizes) const = 0;
  // RowGroupSizes::ExpansionOf() the rows decoded so far, if there are any.
  virtual std::optional<double> expansion() const = 0;
};

// Each of the `wanted` rows will be taken once. They are of one row group.
std::unique_ptr<RowGroupCache> MakeRowGroupCache(const RowGroupSizes& sizes,
                                                 std::vector<RowSpan> wanted,
                                                 Context& context,
                                                 const Budget& budget,
                                                 uint32_t copy);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ROW_GROUP_CACHE_H_
