#include "src/base/op_names.h"

#include <cstdint>
#include <map>
#include <mutex>

#include "src/base/parse.h"
#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

struct Counter {
  int64_t next = 0;  // The next unused suffix; 0 is the base alone.
  std::weak_ptr<const void> lease;
  std::shared_ptr<const void> kept;
};

std::string WithSuffix(const std::string& base, int64_t suffix) {
  return suffix == 0 ? base : base + "_" + std::to_string(suffix);
}

class Table {
 public:
  OpName Take(const std::string& base, bool user_named) {
    Sweep();
    Counter& counter = counters_[base];
    OpName name = {"", counter.lease.lock()};
    if (!name.lease) {
      name.lease = std::make_shared<char>();
      counter = {0, name.lease, nullptr};
    }
    if (!user_named) counter.kept = name.lease;
    // "Batch_1" can come about in two ways: as a base, or from "Batch".
    while (counter.next == 0 ? IsSpentAsSuffix(base)
                             : Spent(WithSuffix(base, counter.next)) > 0) {
      ++counter.next;
    }
    name.text = WithSuffix(base, counter.next++);
    return name;
  }

  size_t size() const { return counters_.size(); }

 private:
  int64_t Spent(const std::string& base) const {
    const auto found = counters_.find(base);
    const bool live =
        found != counters_.end() && !found->second.lease.expired();
    return live ? found->second.next : 0;
  }

  bool IsSpentAsSuffix(const std::string& name) const {
    const size_t bar = name.rfind('_');
    if (bar == std::string::npos) return false;
    const std::string base = name.substr(0, bar);
    const int64_t suffix = ParseDigits(name.substr(bar + 1)).value_or(0);
    return suffix > 0 && WithSuffix(base, suffix) == name &&
           suffix < Spent(base);
  }

  // A lease's destructor cannot do this, since it may run under ProcessMutex().
  void Sweep() {
    if (counters_.size() < sweep_at_) return;
    std::erase_if(counters_,
                  [](const auto& item) { return item.second.lease.expired(); });
    sweep_at_ = 2 * counters_.size() + kMinSweepSize;
  }

  static constexpr size_t kMinSweepSize = 64;
  std::map<std::string, Counter> counters_;
  size_t sweep_at_ = kMinSweepSize;
};

// Needs ProcessMutex(). Never destroyed: threads may use it during exit.
Table& GetTable() {
  static auto& table = *new Table;
  return table;
}

}  // namespace

OpName TakeOpName(const std::string& base, bool user_named) {
  const std::lock_guard lock(ProcessMutex());
  return GetTable().Take(base, user_named);
}

size_t OpNameTableSize() {
  const std::lock_guard lock(ProcessMutex());
  return GetTable().size();
}

}  // namespace pipeline::internal
