#include "cli/interrupt.h"

#include <atomic>

namespace pipeline::cli {
namespace {

constinit std::atomic<int> caught_signal = 0;

void NoteSignal(int signal) { caught_signal = signal; }

}  // namespace

InterruptGuard::InterruptGuard() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &before_[i]);
    if (before_[i].sa_handler == SIG_IGN) continue;  // As under nohup.
    struct sigaction action {};
    action.sa_handler = kSignals[i] == SIGXFSZ ? SIG_IGN : NoteSignal;
    action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
    sigaction(kSignals[i], &action, nullptr);
  }
}

InterruptGuard::~InterruptGuard() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], &before_[i], nullptr);
  }
}

void CheckInterrupt() {
  if (const int signal = caught_signal; signal != 0) throw Interrupted(signal);
}

}  // namespace pipeline::cli
