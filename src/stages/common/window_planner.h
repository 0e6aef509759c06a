// Works out what a stage makes of each window of its input, such as the order
// of the rows. That costs some nanoseconds a row, which is too much for the
// driver, so tasks do it. Only the driver calls this class.

#ifndef PIPELINE_STAGES_COMMON_WINDOW_PLANNER_H_
#define PIPELINE_STAGES_COMMON_WINDOW_PLANNER_H_

#include <atomic>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "src/stages/common/window.h"

namespace pipeline::internal {

template <typename Plan>
class WindowPlanner {
 public:
  // It gets a window whose rows are listed. Several calls may run at once.
  using Make = std::function<std::shared_ptr<Plan>(Window)>;

  // `feed` has WindowFeed's arguments.
  template <typename... Feed>
  WindowPlanner(const OpenArgs& args, Make make, Feed&&... feed)
      : context_(&args.context),
        budget_(args.budget()),
        make_(std::move(make)),
        input_(std::forward<Feed>(feed)...) {}

  // The next window's plan, or null if it is not ready. Throws what `make` and
  // WindowFeed::Take() do.
  std::shared_ptr<Plan> Take() {
    if (slots_.empty()) {
      std::optional<Window> window = input_.Take();
      if (!window) return nullptr;
      Start(*std::move(window));
    }
    if (!slots_.front()->done.load(std::memory_order_acquire)) {
      ReadAhead(0);
      return nullptr;
    }
    const std::shared_ptr<Slot> slot = std::move(slots_.front());
    slots_.pop_front();
    slot->charge.Set(0);
    if (slot->error) std::rethrow_exception(slot->error);
    return std::move(slot->plan);
  }

  // Call it as the latest plan is given out, with how many rows have gone.
  void ReadAhead(size_t given) {
    if (!PlansAhead()) {
      if (slots_.empty()) input_.ReadAhead(given);
      return;
    }
    while (slots_.size() < context_->threads() / kThreadsPerPlan &&
           budget_.HasRoom(Budget::Use::kWindows, 2 * window_bytes_)) {
      input_.ReadAhead(SIZE_MAX);
      if (!input_.has_full_window()) return;
      if (std::optional<Window> window = input_.Take())
        Start(*std::move(window));
    }
  }

  bool done() const { return slots_.empty() && input_.done(); }

 private:
  // With fewer rows, a task would cost more than it saves.
  static constexpr size_t kMinRowsForTask = 512;
  // About so many threads use up a window in the time that one takes to plan.
  static constexpr size_t kThreadsPerPlan = 8;

  struct Slot {
    Slot(const Budget& budget, Window rows)
        : charge(budget, Budget::Use::kWindows, rows.bytes),
          window(std::move(rows)) {}

    Budget::Charge charge;
    Window window;
    std::shared_ptr<Plan> plan;
    std::exception_ptr error;
    std::atomic<bool> done = false;
  };

  // Whether to read and plan whole windows before their turn, so that many
  // threads need not wait for one. Only small windows are worth the memory.
  bool PlansAhead() const {
    return context_->threads() >= kThreadsPerPlan && !context_->relaxed() &&
           window_rows_ >= kMinRowsForTask &&
           window_bytes_ <= budget_.limit() / 32;
  }

  void Start(Window window) {
    window_rows_ = window.size();
    window_bytes_ = window.bytes;
    const auto slot = std::make_shared<Slot>(budget_, std::move(window));
    slots_.push_back(slot);
    const auto run = [this, slot] {
      try {
        slot->window.ListRows();
        slot->plan = make_(std::move(slot->window));
      } catch (...) {
        slot->error = std::current_exception();
      }
      slot->done.store(true, std::memory_order_release);
    };
    if (window_rows_ < kMinRowsForTask) return run();
    context_->Launch(run, nullptr, /*first=*/true);
  }

  Context* context_;
  Budget budget_;
  Make make_;
  WindowFeed input_;
  std::deque<std::shared_ptr<Slot>> slots_;
  size_t window_rows_ = 0;  // These two are of the latest window.
  size_t window_bytes_ = 0;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_WINDOW_PLANNER_H_
