// Tracks each record that a pass takes from a queue, until the Loader hands it
// out. Those left when the pass ends go back into their queues, so reading
// ahead loses nothing. Thread-safe, and costs nothing in a pass that reads no
// queue.

#ifndef PIPELINE_ENGINE_UNDELIVERED_RECORDS_H_
#define PIPELINE_ENGINE_UNDELIVERED_RECORDS_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "src/data/block.h"

namespace pipeline::internal {

// Stands for one stage that ends before its input does, such as a take. Records
// that have not passed that stage when it ends go back at once.
struct TakeScope {
  std::shared_ptr<const TakeScope> outer;  // The next downstream, or null.
};
using TakeScopePtr = std::shared_ptr<const TakeScope>;

class UndeliveredRecords {
 public:
  // Whether any record has been taken.
  bool used() const { return used_.load(std::memory_order_relaxed); }

  // Starts to track a record. `scope` is the first one downstream, or null.
  void Take(const Address& record, TakeScopePtr scope,
            std::function<void()> put_back);
  // Notes that the row at `row`, such as a batch, is made of the rows at
  // `parts`.
  void Join(const Address& row, std::span<const Address> parts);

  // Stops tracking the records of one row, those before a position, or all.
  void MarkDelivered(const Address& row);
  void MarkDelivered(const StageState& position);
  void MarkAllDelivered();

  // For a scope's stage: notes that it has passed on a row. At its end, puts
  // back the records that it has neither passed on nor consumed before
  // `position`.
  void NotePassed(const TakeScope& scope, const Address& row);
  void PutBackRest(const TakeScope& scope, const StageState& position);

  void PutBackAll() noexcept;

 private:
  // Sorts the records of one source stage together, and in order.
  using Key = std::tuple<const Origin*, uint32_t, int32_t, int64_t>;
  struct Record {
    uint64_t number;  // In the order of taking.
    std::function<void()> put_back;
    TakeScopePtr scope;  // The next scope on its way.

    bool IsBefore(const TakeScope& wanted) const;
    void Pass(const TakeScope& passed);
  };
  struct Joined {
    std::vector<Key> parts;
    bool has_itself = false;  // Whether one part has the row's own address.
  };
  using Records = std::map<Key, Record>;

  static Key KeyOf(const Address& address) {
    return {address.origin, address.copy, address.file, address.offset};
  }
  // Appends the keys of the records that make up a row. If `forget`, it also
  // drops what Join() noted about them.
  void Expand(const Key& row, bool forget, std::vector<Key>& records);
  // Calls `visit(begin, end)` for the records before a position.
  void ForEachBefore(
      const StageState& position,
      const std::function<void(Records::iterator, Records::iterator)>& visit);
  void PutBack(const std::function<bool(const Records::value_type&)>& wanted);

  std::atomic<bool> used_ = false;
  std::mutex mutex_;
  uint64_t taken_ = 0;
  Records records_;
  std::map<Key, Joined> joined_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_UNDELIVERED_RECORDS_H_
