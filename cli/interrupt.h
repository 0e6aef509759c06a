// Turns Ctrl-C into an exception, so that unfinished files are removed.

#ifndef PIPELINE_CLI_INTERRUPT_H_
#define PIPELINE_CLI_INTERRUPT_H_

#include <array>
#include <csignal>
#include <exception>

namespace pipeline::cli {

struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal(number) {}
  int signal;
};

// While one lives, a signal to end only sets a flag. A second one ends the
// process at once. A limit on files' sizes is an error instead of a signal.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
  std::array<struct sigaction, kSignals.size()> before_{};
};

// Throws Interrupted if the flag is set. Cheap.
void CheckInterrupt();

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_INTERRUPT_H_
