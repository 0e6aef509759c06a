#include "src/queues/store.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "src/base/random.h"
#include "src/queues/element_packer.h"
#include "src/queues/queue_resource.h"

namespace pipeline::internal {
namespace {

const Run& RunOf(const Run& run) { return run; }
const Run& RunOf(const std::pair<const int64_t, Run>& item) {
  return item.second;
}

template <typename Runs>
class StoreOf : public Store {
 public:
  size_t Count(uint64_t ticket) const override {
    size_t count = 0;
    for (const auto& item : runs_) {
      if (RunOf(item).ticket == ticket) count += RunOf(item).size();
    }
    return count;
  }

  void Erase(uint64_t ticket) override {
    std::erase_if(runs_, [ticket](const auto& item) {
      return RunOf(item).ticket == ticket;
    });
  }

 protected:
  Runs& runs() { return runs_; }

 private:
  Runs runs_;
};

class FifoStore : public StoreOf<std::deque<Run>> {
 public:
  explicit FifoStore(const SchemaPtr& schema) {
    if (schema && ElementPacker::Takes(*schema)) packer_.emplace(schema);
  }

  void Push(Run&& run) override {
    if (packs_ && !run.block && ElementPacker::IsSmall(run.tuple)) {
      if (!packer_->HasRoom()) FinishPacking();
      return packer_->Add(run.tuple);
    }
    FinishPacking();
    packs_ = false;  // Among large elements, the blocks would be tiny.
    runs().push_back(std::move(run));
  }

  Run Pop(size_t max_count) override {
    FinishPacking();
    packs_ = false;
    if (runs().front().size() > max_count)
      return runs().front().TakeFront(max_count);
    Run run = std::move(runs().front());
    runs().pop_front();
    return run;
  }

  void PopMany(size_t count, Runs& taken) override {
    FinishPacking();
    packs_ = packer_ && count >= kMinPackedBatch;
    taken.reserve(
        std::min(count, runs().size()));  // Nothing throws after this.
    auto run = runs().begin();
    for (; count > 0 && run->size() <= count; ++run) {
      count -= run->size();
      taken.push_back(std::move(*run));
    }
    if (count > 0) taken.push_back(run->TakeFront(count));
    runs().erase(runs().begin(), run);
  }

  void Unpop(Run&& run) override { runs().push_front(std::move(run)); }

 private:
  // An element that leaves alone would have to be copied out again.
  static constexpr size_t kMinPackedBatch = 32;

  void FinishPacking() {
    if (!packer_ || packer_->empty()) return;
    Run& room = runs().emplace_back();
    room = packer_->Finish();
  }

  // It holds the newest elements. No enqueue can take those back, since it is
  // complete once its one element has entered.
  std::optional<ElementPacker> packer_;
  bool packs_ =
      false;  // The latest dequeue took a batch, and all since were small.
};

class ShuffleStore : public StoreOf<std::vector<Run>> {
 public:
  explicit ShuffleStore(uint64_t key) : key_(key) {}

  void Push(Run&& run) override {
    while (run.size() > 0) runs().push_back(run.TakeFront(1));
  }

  Run Pop(size_t /*max_count*/) override {
    std::swap(runs()[RandomBelow(key_, draws_++, runs().size())],
              runs().back());
    Run run = std::move(runs().back());
    runs().pop_back();
    return run;
  }

  void Unpop(Run&& run) override { Push(std::move(run)); }

 private:
  uint64_t key_;
  uint64_t draws_ = 0;
};

// Ordered by the first component, an int64 scalar.
class PriorityStore : public StoreOf<std::multimap<int64_t, Run>> {
 public:
  void Push(Run&& run) override {
    while (run.size() > 0) {
      const int64_t priority = PriorityOf(run);
      runs().emplace(priority, run.TakeFront(1));  // After its equals.
    }
  }

  Run Pop(size_t /*max_count*/) override {
    return std::move(runs().extract(runs().begin()).mapped());
  }

  void Unpop(Run&& run) override {
    const int64_t priority = PriorityOf(run);
    runs().emplace_hint(runs().lower_bound(priority), priority, std::move(run));
  }

  bool AllowsClaims() const override { return false; }

 private:
  static int64_t PriorityOf(const Run& run) {
    int64_t priority = 0;
    std::memcpy(
        &priority,
        run.block ? run.block->view(0).data(run.begin) : run.tuple[0].data(),
        sizeof priority);
    return priority;
  }
};

}  // namespace

void Store::PopMany(size_t count, Runs& taken) {
  taken.reserve(count);
  for (; count > 0; count -= taken.back().size()) taken.push_back(Pop(count));
}

std::unique_ptr<Store> MakeStore(const QueueSpec& spec,
                                 const SchemaPtr& schema) {
  if (spec.kind == QueueSpec::Kind::kPriority)
    return std::make_unique<PriorityStore>();
  if (spec.kind != QueueSpec::Kind::kShuffle)
    return std::make_unique<FifoStore>(schema);
  if (spec.seed != 0 || spec.seed2 != 0) {
    return std::make_unique<ShuffleStore>(Hash(
        {static_cast<uint64_t>(spec.seed), static_cast<uint64_t>(spec.seed2)}));
  }
  std::random_device entropy;
  return std::make_unique<ShuffleStore>(Hash({entropy(), entropy()}));
}

}  // namespace pipeline::internal
