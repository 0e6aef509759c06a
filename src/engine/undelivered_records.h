// The records that a pass has taken from queues, until they are handed out.
// What is left when the pass ends goes back, so that reading ahead loses
// nothing. Thread-safe, and free of cost for a pass that has no queue.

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

// One opening of a stage that ends before its input does, such as a take.
struct TakeScope {
  std::shared_ptr<const TakeScope> outer;  // The next downstream, or null.
};
using TakeScopePtr = std::shared_ptr<const TakeScope>;

class UndeliveredRecords {
 public:
  // Whether any record has been taken.
  bool used() const { return used_.load(std::memory_order_relaxed); }

  // `scope` is the first that it must pass, or null.
  void Take(const Address& record, TakeScopePtr scope,
            std::function<void()> put_back);
  // The row with the address `row` is made of rows with these.
  void Join(const Address& row, std::span<const Address> parts);

  // The row is handed out, or everything before the position is done with.
  void MarkDelivered(const Address& row);
  void MarkDelivered(const StageState& position);
  void MarkAllDelivered();

  // For the stage of a scope: the same two, for what it has passed on, and
  // putting back what it was given beyond that.
  void NotePassed(const TakeScope& scope, const Address& row);
  void PutBackRest(const TakeScope& scope, const StageState& position);

  void PutBackAll() noexcept;

 private:
  // One opening's records are together, and in order.
  using Key = std::tuple<const Origin*, uint32_t, int32_t, int64_t>;
  struct Record {
    uint64_t number;  // In the order of taking.
    std::function<void()> put_back;
    TakeScopePtr scope;  // The next that it must pass.

    bool IsBefore(const TakeScope& wanted) const;
    void Pass(const TakeScope& passed);
  };
  struct Joined {
    std::vector<Key> parts;
    bool has_itself = false;  // The record of the row's own address.
  };
  using Records = std::map<Key, Record>;

  static Key KeyOf(const Address& address) {
    return {address.origin, address.copy, address.file, address.offset};
  }
  // Appends the keys of the records that make a row. If `forget`, only once.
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
