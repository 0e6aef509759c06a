#include "python/bindings/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <new>
#include <optional>
#include <thread>

namespace pipeline::python {
namespace {

// Whether this thread holds it.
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

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWaitAtExit(500);
// How long new calls are held back: a later exit handler may need a Loader.
constexpr std::chrono::seconds kHoldAtExit(2);

struct Calls {
  // Held while a thread state is made or deleted, which takes no GIL, so that
  // neither a fork nor the interpreter's end can fall in the middle.
  std::mutex state_mutex;
  PyInterpreterState* interpreter = PyInterpreterState_Get();
  // The GIL guards these.
  int under_way = 0;
  std::optional<Clock::time_point> held_until;
};

Calls& AllCalls() {
  static auto* const kCalls = new Calls;
  return *kCalls;
}

class OwnThreadState {
 public:
  OwnThreadState() {
    std::unique_lock lock(AllCalls().state_mutex);
    if (IsFinalizing()) {
      lock.unlock();
      while (true) pause();
    }
    state_ = PyThreadState_New(AllCalls().interpreter);
    if (state_ == nullptr) throw std::bad_alloc();
  }
  OwnThreadState(const OwnThreadState&) = delete;
  OwnThreadState& operator=(const OwnThreadState&) = delete;
  ~OwnThreadState() {
    if (IsFinalizing()) return;
    TakeGil(state_);
    GuardedFromExit([this] { PyThreadState_Clear(state_); });
    PyEval_SaveThread();
    const std::lock_guard lock(AllCalls().state_mutex);
    if (!IsFinalizing()) PyThreadState_Delete(state_);
  }

  PyThreadState* get() const { return state_; }

 private:
  PyThreadState* state_ = nullptr;
};

PyThreadState* ThisThreadState() {
  if (PyThreadState* state = PyGILState_GetThisThreadState()) return state;
  thread_local const OwnThreadState kOwn;
  return kOwn.get();
}

void AwaitCalls() {
  const Clock::time_point start = Clock::now();
  AllCalls().held_until = start + kHoldAtExit;
  while (AllCalls().under_way > 0 && Clock::now() < start + kWaitAtExit) {
    const WithoutGil unlocked;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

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

bool IsFinalizing() { return Py_IsInitialized() == 0; }

void PrepareForForeignThreads() {
  AllCalls();
  pthread_atfork([] { AllCalls().state_mutex.lock(); },
                 [] { AllCalls().state_mutex.unlock(); },
                 [] {
                   AllCalls().state_mutex.unlock();
                   AllCalls().under_way = 0;
                 });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(AwaitCalls));
  // This dict is cleared after IsFinalizing() turns true, and before the
  // interpreter is freed.
  nb::handle(PyInterpreterState_GetDict(AllCalls().interpreter))["infeed"] =
      nb::capsule(&AllCalls(), [](void* /*calls*/) noexcept {
        const std::lock_guard lock(AllCalls().state_mutex);
      });
}

WithGil::WithGil() {
  // Once the interpreter is gone, every thread seems to hold the GIL.
  if (HoldsGil() && !IsFinalizing()) return;
  TakeGil(ThisThreadState());
  taken_ = true;
}

WithGil::~WithGil() {
  if (taken_) PyEval_SaveThread();
}

UserCall::UserCall() {
  if (const std::optional<Clock::time_point> until = AllCalls().held_until) {
    const WithoutGil unlocked;
    std::this_thread::sleep_until(*until);
  }
  ++AllCalls().under_way;
}

UserCall::~UserCall() { --AllCalls().under_way; }

}  // namespace pipeline::python
