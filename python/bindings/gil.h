// Giving up the GIL, in a way that survives the interpreter's exit.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during exit
// with pthread_exit(), and unwinding through C++ frames then aborts the
// process. These put such a thread to sleep for good instead, as 3.14 does.

#ifndef PIPELINE_PYTHON_BINDINGS_GIL_H_
#define PIPELINE_PYTHON_BINDINGS_GIL_H_

#include <memory>

#include "python/bindings/bindings.h"

namespace pipeline::python {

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

// For functions that neither take nor make Python objects.
using ReleaseGil = nb::call_guard<WithoutGil>;

// `function(*arguments)`, which may pass the GIL around.
nb::object Call(nb::handle function, const nb::tuple& arguments);

// A reference that any thread may drop at any time. It never waits for the GIL,
// whose holder may be waiting for a lock that the thread has.
std::shared_ptr<PyObject> Share(nb::handle object);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_GIL_H_
