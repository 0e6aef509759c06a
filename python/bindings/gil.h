// Taking and releasing the GIL on any thread, in ways that survive the
// interpreter's exit.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during exit
// with pthread_exit(), and unwinding through C++ frames then aborts the
// process. These put such a thread to sleep for good instead, as 3.14 does.

#ifndef PIPELINE_PYTHON_BINDINGS_GIL_H_
#define PIPELINE_PYTHON_BINDINGS_GIL_H_

#include <unistd.h>

#include <memory>

#include "python/bindings/bindings.h"

namespace pipeline::python {

// Python's C functions throw nothing, so only pthread_exit() skips Disarm().
// A destructor stops that; a catch clause would abort inside another one.
class SleepIfUnwound {
 public:
  SleepIfUnwound() = default;
  SleepIfUnwound(const SleepIfUnwound&) = delete;
  SleepIfUnwound& operator=(const SleepIfUnwound&) = delete;
  ~SleepIfUnwound() {
    if (!armed_) return;
    while (true) pause();
  }

  void Disarm() { armed_ = false; }

 private:
  bool armed_ = true;
};

// Runs C functions that may pass the GIL around. Inlined into a noexcept
// function, it could lose its clean-up.
template <typename Body>
[[gnu::noinline]] void GuardedFromExit(const Body& body) {
  SleepIfUnwound guard;
  body();
  guard.Disarm();
}

// Other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

  // Runs Python's signal handlers, and throws what they raise.
  void CheckSignals() const;

 private:
  PyThreadState* state_;
};

// Returns `body()`, which runs without the GIL.
template <typename Body>
auto Unlocked(const Body& body) {
  const WithoutGil unlocked;
  return body();
}

// For functions that neither take nor make Python objects.
using ReleaseGil = nb::call_guard<WithoutGil>;

// `function(*arguments)`, which may pass the GIL around.
nb::object Call(nb::handle function, const nb::tuple& arguments);

// A reference that any thread may drop at any time. It never waits for the GIL,
// whose holder may be waiting for a lock that the thread has.
std::shared_ptr<PyObject> KeepAlive(nb::handle object);
// Frees the references that were dropped without the GIL. Otherwise the main
// thread frees them later.
void ReleaseDropped();

// Registers what must happen at a fork and at exit.
void PrepareForForeignThreads();

// Whether the interpreter is past its exit handlers.
bool IsFinalizing();

// Holds the GIL, on any thread; it may be held already. A thread keeps its
// Python state, and so its threading.local values, until it ends.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  bool taken_ = false;
};

// Marks a call of the user's code, with the GIL held. The interpreter's exit
// waits briefly for those under way and holds back new ones, because extensions
// such as PyTorch abort if Python ends a thread that is inside them.
class UserCall {
 public:
  UserCall();
  UserCall(const UserCall&) = delete;
  UserCall& operator=(const UserCall&) = delete;
  ~UserCall();
};

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_GIL_H_
