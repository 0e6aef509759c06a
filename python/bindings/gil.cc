#include "python/bindings/gil.h"

#include <atomic>

namespace pipeline::python {
namespace {

// References that were dropped without the GIL. Python's own list of pending
// calls has room for only a few.
struct Dropped {
  PyObject* object;
  Dropped* next;
};

std::atomic<Dropped*>& DroppedList() {
  static std::atomic<Dropped*> list;
  return list;
}

void DropLater(PyObject* object) {
  auto* node = new Dropped{object, nullptr};
  Dropped* next = DroppedList().load();
  do {
    node->next = next;
  } while (!DroppedList().compare_exchange_weak(next, node));
  if (next != nullptr) return;
  Py_AddPendingCall(
      [](void* /*argument*/) {
        ReleaseDropped();
        return 0;
      },
      nullptr);
}

}  // namespace

bool HoldsGil() {
#ifdef Py_LIMITED_API
  // From CPython 3.12, only the GIL's holder has a current thread state.
  return PyThreadState_GetDict() != nullptr;
#else
  return PyGILState_Check() != 0;
#endif
}

void TakeGil(PyThreadState* state) {
  GuardedFromExit([state] { PyEval_RestoreThread(state); });
}

void ReleaseDropped() {
  Dropped* next = DroppedList().exchange(nullptr);
  while (next != nullptr) {
    const std::unique_ptr<Dropped> node(next);
    next = node->next;
    GuardedFromExit([&node] { Py_DECREF(node->object); });
  }
}

WithoutGil::~WithoutGil() { TakeGil(state_); }

void WithoutGil::CheckSignals() const {
  TakeGil(state_);
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> release(
      state_, [](PyThreadState* /*state*/) { PyEval_SaveThread(); });
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::object Call(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  GuardedFromExit(
      [&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  return Own(result);
}

std::shared_ptr<PyObject> KeepAlive(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            if (HoldsGil()) {
              GuardedFromExit([held] { Py_DECREF(held); });
            } else {
              DropLater(held);
            }
          }};
}

}  // namespace pipeline::python
