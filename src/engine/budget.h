// Limits the memory that read-ahead takes. Copies refer to the same budget.
// Thread-safe.

#ifndef PIPELINE_ENGINE_BUDGET_H_
#define PIPELINE_ENGINE_BUDGET_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "src/base/system/cgroups.h"

namespace pipeline::internal {

class Budget {
  struct Account;

 public:
  // Each kind of read-ahead may use a fixed fraction, so none starves another.
  enum class Use : uint8_t { kReads, kWindows, kResults, kDownloads };

  // Counts bytes against the budget for as long as it lives.
  class Charge {
   public:
    Charge(const Budget& budget, Use use, size_t bytes = 0)
        : account_(budget.account_), use_(use) {
      Set(bytes);
    }
    Charge(Charge&& other) noexcept
        : account_(std::move(other.account_)),
          use_(other.use_),
          bytes_(std::exchange(other.bytes_, 0)) {}
    Charge& operator=(Charge&&) = delete;
    ~Charge() { Set(0); }

    void Set(size_t bytes) {
      const size_t change = bytes - std::exchange(bytes_, bytes);
      if (change == 0) return;
      account_->Add(use_, change);
      if (account_->whole) account_->whole->Add(use_, change);
    }

   private:
    std::shared_ptr<Account> account_;
    Use use_;
    size_t bytes_ = 0;
  };

  static constexpr size_t kMinDefault = size_t{256} << 20;

  // The default grows with the threads, so that each can have tasks under way,
  // but only to a sixteenth of the memory that the process may use.
  static size_t DefaultFor(size_t threads) {
    constexpr size_t kPerThread = size_t{32} << 20;
    if (threads * kPerThread <= kMinDefault) return kMinDefault;
    return std::max(kMinDefault, std::min<size_t>(threads * kPerThread,
                                                  UsableMemory() / 16));
  }

  explicit Budget(std::optional<int64_t> memory,
                  size_t by_default = kMinDefault)
      : explicit_limit_(memory), account_(std::make_shared<Account>()) {
    account_->limit = explicit_limit_.value_or(by_default);
  }

  // A fraction of it, for one of the `inputs` of a mix, so that an input that
  // is seldom drawn cannot fill the whole. A part's charges count against both.
  Budget Part(double fraction, int64_t inputs) const {
    Budget part = *this;
    part.open_inputs_ *= inputs;
    part.account_ = std::make_shared<Account>();
    part.account_->limit =
        static_cast<size_t>(static_cast<double>(limit()) * fraction);
    part.account_->whole = account_->whole ? account_->whole : account_;
    return part;
  }

  // The user's `memory`, if given. Unlike the default, it limits windows too.
  std::optional<size_t> explicit_limit() const { return explicit_limit_; }
  size_t limit() const { return account_->limit; }
  // How many inputs, this one included, the mixes downstream read side by side.
  int64_t open_inputs() const { return open_inputs_; }

  // A block size such that `count` blocks fit: `usual`, or less if the budget
  // is small.
  size_t BlockBytes(size_t usual, size_t count) const {
    constexpr size_t kMinBlockBytes = size_t{4} << 10;
    return std::clamp(limit() / count, kMinBlockBytes, usual);
  }

  bool HasRoom(Use use, size_t bytes) const {
    return account_->HasRoom(use, bytes) &&
           (!account_->whole || account_->whole->HasRoom(use, bytes));
  }
  // Whether it is a Part() that has no room of its own for these bytes.
  bool PartLacksRoom(Use use, size_t bytes) const {
    return account_->whole && !account_->HasRoom(use, bytes);
  }
  bool PartIsFull(Use use) const { return PartLacksRoom(use, 1); }

 private:
  struct Account {
    void Add(Use use, size_t bytes) {
      used[static_cast<size_t>(use)].fetch_add(bytes,
                                               std::memory_order_relaxed);
    }
    size_t Used(Use use) const {
      return used[static_cast<size_t>(use)].load(std::memory_order_relaxed);
    }
    bool HasRoom(Use use, size_t bytes) const {
      if (use == Use::kDownloads) return Used(use) + bytes <= limit / 2;
      // If there are downloads, they take half, and the other uses halve.
      const size_t rest = ahead() / (Used(Use::kDownloads) > 0 ? 2 : 1);
      // A part leaves most of the room for results to the stages after the mix.
      const bool half = use == Use::kResults && !whole;
      return Used(use) + bytes <= rest / (half ? 2 : 4);
    }
    // The bytes available for read-ahead. A part must also hold the blocks in
    // use, so a small part reads nothing ahead. In a mix that wide, the other
    // inputs keep the threads busy.
    size_t ahead() const {
      constexpr size_t kMinForAhead = size_t{512} << 10;
      return !whole ? limit : limit < kMinForAhead ? 0 : limit / 2;
    }

    size_t limit = 0;
    std::array<std::atomic<size_t>, 4> used{};
    std::shared_ptr<Account> whole;  // Null unless it is a part.
  };

  std::optional<size_t> explicit_limit_;
  int64_t open_inputs_ = 1;
  std::shared_ptr<Account> account_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_BUDGET_H_
