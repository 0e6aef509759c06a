// The limit on read-ahead. Thread-safe.

#ifndef PIPELINE_RUNTIME_BUDGET_H_
#define PIPELINE_RUNTIME_BUDGET_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace pipeline::internal {

class Budget {
 public:
  // Each kind of read-ahead has its own share, so none starves another.
  enum class Share : uint8_t { kReads, kWindows, kResults, kDownloads };

  // Bytes that count against a share for as long as this lives.
  class Charge {
   public:
    Charge(Budget& budget, Share share, size_t bytes = 0)
        : used_(&budget.used_[static_cast<size_t>(share)]) {
      Set(bytes);
    }
    Charge(Charge&& other) noexcept
        : used_(other.used_), bytes_(std::exchange(other.bytes_, 0)) {}
    Charge& operator=(Charge&&) = delete;
    ~Charge() { Set(0); }

    void Set(size_t bytes) {
      used_->fetch_add(bytes - std::exchange(bytes_, bytes),
                       std::memory_order_relaxed);
    }

   private:
    std::atomic<size_t>* used_;
    size_t bytes_ = 0;
  };

  static constexpr size_t kDefault = size_t{256} << 20;

  explicit Budget(std::optional<int64_t> memory) : explicit_limit_(memory) {}

  // The user's `memory`, which binds windows too.
  std::optional<size_t> explicit_limit() const { return explicit_limit_; }
  size_t limit() const { return explicit_limit_.value_or(kDefault); }

  bool HasRoom(Share share, size_t bytes) const {
    if (share == Share::kDownloads) return Used(share) + bytes <= limit() / 2;
    // Downloads, if there are any, take half of each of the other shares.
    const size_t whole = limit() / (Used(Share::kDownloads) > 0 ? 2 : 1);
    return Used(share) + bytes <= whole / (share == Share::kResults ? 2 : 4);
  }

 private:
  size_t Used(Share share) const {
    return used_[static_cast<size_t>(share)].load(std::memory_order_relaxed);
  }
  std::optional<size_t> explicit_limit_;
  std::array<std::atomic<size_t>, 4> used_{};
};

}  // namespace pipeline::internal

#endif  // PIPELINE_RUNTIME_BUDGET_H_
