// Blocking calls that Ctrl-C interrupts.

#ifndef PIPELINE_PYTHON_BINDINGS_WAIT_H_
#define PIPELINE_PYTHON_BINDINGS_WAIT_H_

#include <chrono>
#include <stop_token>

#include "pipeline/queue.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {

// Runs `call(wait)` without the GIL. `limits` is what infeed._wait.limits()
// made: nanoseconds or None, and a stop source or None.
template <typename Blocking>
auto RunBlocking(const nb::tuple& limits, const Blocking& call) {
  Wait wait;
  if (!limits[0].is_none()) {
    wait.timeout = std::chrono::nanoseconds(nb::cast<int64_t>(limits[0]));
  }
  if (!limits[1].is_none()) {
    wait.stop = nb::cast<const std::stop_source&>(limits[1]).get_token();
  }
  const WithoutGil unlocked;
  wait.poll = [&unlocked] { unlocked.CheckSignals(); };
  return call(wait);
}

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_WAIT_H_
