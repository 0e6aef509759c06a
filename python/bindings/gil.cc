#include "python/bindings/gil.h"

#include <unistd.h>

namespace pipeline::python {
namespace {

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

// Inlined into a noexcept function, it could lose its clean-up.
[[gnu::noinline]] void TakeGil(PyThreadState* state) {
  SleepIfUnwound guard;
  PyEval_RestoreThread(state);
  guard.Disarm();
}

int Drop(void* object) {
  Py_DECREF(static_cast<PyObject*>(object));
  return 0;
}

}  // namespace

WithoutGil::~WithoutGil() { TakeGil(state_); }

void WithoutGil::CheckSignals() const {
  TakeGil(state_);
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> release(
      state_, [](PyThreadState* /*state*/) { PyEval_SaveThread(); });
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::object Call(nb::handle function, const nb::tuple& arguments) {
  SleepIfUnwound guard;
  PyObject* result = PyObject_CallObject(function.ptr(), arguments.ptr());
  guard.Disarm();
  return Own(result);
}

std::shared_ptr<PyObject> Share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            if (PyGILState_Check() != 0) {
              Drop(held);
            } else {
              Py_AddPendingCall(Drop, held);
            }
          }};
}

}  // namespace pipeline::python
