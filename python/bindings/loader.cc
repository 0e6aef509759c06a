#include "pipeline/loader.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "pipeline/error.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/records.h"
#include "python/bindings/tensors.h"
#include "python/bindings/workers.h"

namespace pipeline::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval(50);

// Destroying a Loader waits for the calls of Python functions that are under
// way. One may never return, or may be what is destroying the Loader, so that
// is left to another thread.
void DestroyWithoutHanging(std::unique_ptr<Loader> loader) {
  constexpr std::chrono::milliseconds kMaxWait(100);
  Loader* const released = loader.release();
  if (IsFinalizing()) return;  // Its threads will never get the GIL again.
  try {
    const WithoutGil unlocked;
    std::packaged_task<void()> destroy([released] {
      pthread_setname_np(pthread_self(), "infeed-drop");
      delete released;
    });
    const std::future<void> done = destroy.get_future();
    std::thread(std::move(destroy)).detach();
    done.wait_for(kMaxWait);
  } catch (const std::system_error&) {
    return;  // No thread could be started. A leak is better than a hang.
  }
  ReleaseDropped();
}

// `function` maps a list of ints to another. It must outlive the result.
AllReduce ToAllReduce(nb::handle function) {
  return [function](std::span<int64_t> values) {
    const WithGil locked;
    try {
      const auto maxima = nb::cast<std::vector<int64_t>>(Call(
          function, nb::make_tuple(std::vector(values.begin(), values.end()))));
      std::copy_n(maxima.begin(), std::min(maxima.size(), values.size()),
                  values.begin());
    } catch (const nb::python_error& error) {
      std::rethrow_exception(CarryCallbackException(error));
    }
  };
}

using Names = std::vector<std::string>;

Allow ToAllow(const Names& names) {
  const auto has = [&](const char* name) {
    return std::ranges::find(names, name) != names.end();
  };
  return {has("weights"), has("inputs"), has("steps"), has("batch")};
}

// A Loader that numbers its passes, so that an iterator knows whether the one
// under way is its own. The GIL guards the members.
class PyLoader {
 public:
  // `functions` are the Dataset's Held arguments that call Python.
  PyLoader(const Dataset& dataset, std::optional<int> threads,
           std::optional<int64_t> memory, std::optional<int64_t> steps,
           nb::tuple functions, bool numpy, std::optional<Even> even,
           nb::object all_reduce, const std::string& device, bool trace)
      : numpy_(numpy),
        calls_python_(!functions.empty() || even),
        functions_(std::move(functions)),
        all_reduce_(std::move(all_reduce)) {
    for (const Field& field : dataset.fields()) {
      if (numpy && !Device(device).is_cuda()) RequireDType(field.dtype);
    }
    LoaderOptions options{threads, memory, steps};
    options.even = even;
    if (!all_reduce_.is_none()) options.all_reduce = ToAllReduce(all_reduce_);
    options.device = device;
    options.trace = trace;
    options.on_warning = [this](const std::string& message) {
      const WithGil locked;
      warnings_.push_back(message);
    };
    const WithoutGil unlocked;
    loader_ = std::make_unique<Loader>(dataset, options);
  }
  PyLoader(const PyLoader&) = delete;
  PyLoader& operator=(const PyLoader&) = delete;
  // Its first pass gives what `other` would next.
  explicit PyLoader(const PyLoader* other)
      : numpy_(other->numpy_),
        calls_python_(other->calls_python_),
        functions_(other->functions_),
        all_reduce_(nb::none()) {
    const WithoutGil unlocked;
    loader_ = std::make_unique<Loader>(other->loader_->Preview());
  }
  ~PyLoader() {
    if (!functions_.empty()) {
      DestroyWithoutHanging(std::move(loader_));
      return;
    }
    const WithoutGil unlocked;  // It joins threads.
    loader_.reset();
  }

  int Visit(visitproc visit, void* arg) const {
    Py_VISIT(functions_.ptr());
    Py_VISIT(all_reduce_.ptr());
    return VisitCallbackException(error_, visit, arg);
  }

  const Loader& loader() const { return *loader_; }
  Loader& loader() { return *loader_; }

  // Runs `move`, which abandons the pass under way, once no other thread is
  // using that pass. Returns the number of the pass that follows.
  template <typename Move>
  uint64_t Abandon(const Move& move) {
    const ScopedIncrement abandoning(abandoning_);
    while (busy_ > 0) LetOthersRun();
    {
      const ScopedIncrement busy(busy_);
      const WithoutGil unlocked;
      move(*loader_);
    }
    error_ = nullptr;
    undelivered_.reset();
    ReleaseDropped();
    return ++pass_;  // Not reached if `move` throws, so the old pass goes on.
  }

  int64_t Count(std::optional<int64_t> epoch, bool remaining) {
    const auto check_signals = [] {
      const WithGil locked;
      if (PyErr_CheckSignals() != 0)
        std::rethrow_exception(CarryCallbackException(nb::python_error()));
    };
    const WithoutGil unlocked;
    return loader_->Count({epoch, remaining, check_signals});
  }

  // The next element of pass number `pass`, or a null object at its end.
  nb::object Next(uint64_t pass) {
    std::optional<Element> element;
    while (!TryNext(pass, element)) {
      if (abandoning_ > 0) {
        LetOthersRun();
      } else {
        const ScopedIncrement busy(busy_);
        RunWithoutGil([this] { return loader_->WaitFor(kSignalInterval); });
      }
    }
    if (!warnings_.empty()) Warn(element);
    if (!element) return {};
    return ToDict(*element, keys_, numpy_);
  }

 private:
  struct Interval {
    std::chrono::steady_clock::time_point start;
    std::chrono::steady_clock::time_point end;
  };

  class ScopedIncrement {
   public:
    explicit ScopedIncrement(int& count) : count_(&count) { ++*count_; }
    ScopedIncrement(const ScopedIncrement&) = delete;
    ScopedIncrement& operator=(const ScopedIncrement&) = delete;
    ~ScopedIncrement() { --*count_; }

   private:
    int* count_;
  };

  // A warning may have been turned into an exception, and the element is then
  // kept for the next call.
  void Warn(std::optional<Element>& element) {
    try {
      const nb::object warn =
          nb::module_::import_("infeed._arguments").attr("warn");
      for (const std::string& message : std::exchange(warnings_, {})) {
        Call(warn, nb::make_tuple(message));
      }
    } catch (const nb::python_error&) {
      undelivered_ = std::move(element);
      throw;
    }
  }

  // Sleeps briefly. A lock will not do, since a fork could leave it held.
  void LetOthersRun() const {
    const WithoutGil unlocked;
    loader_->epoch();  // Throws after a fork, when nobody is left to finish.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  // Runs `body` without the GIL. Callbacks may then be slow to give the GIL
  // back, which counts as waiting for input. That wait is reported on the next
  // call, since the Loader's lock must not be taken with the GIL.
  template <typename Body>
  bool RunWithoutGil(const Body& body) {
    constexpr std::chrono::microseconds kMinWait(50);
    const std::optional<Interval> unreported =
        std::exchange(unreported_wait_, std::nullopt);
    bool result = false;
    Interval retaking;
    {
      const WithoutGil unlocked;
      if (unreported) loader_->CountWait(unreported->start, unreported->end);
      result = body();
      retaking.start = std::chrono::steady_clock::now();
    }
    retaking.end = std::chrono::steady_clock::now();
    if (!functions_.empty() && retaking.end - retaking.start > kMinWait)
      unreported_wait_ = retaking;
    return result;
  }

  // Signals come first, so that an interrupt never costs an element.
  bool TryNext(uint64_t pass, std::optional<Element>& element) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (pass != pass_) {
      throw Error(Code::kFailedPrecondition,
                  "This iterator's pass was abandoned by a later iter(), "
                  "set_epoch() or load_state_dict() on its Loader.");
    }
    if (abandoning_ > 0) return false;
    if (undelivered_) {
      element = std::exchange(undelivered_, std::nullopt);
      return true;
    }
    try {
      const ScopedIncrement busy(busy_);
      const auto take = [&] {
        if (!loader_->WaitFor({})) return false;
        element = loader_->Next();
        return true;
      };
      // The end of the data joins threads, which may be waiting for the GIL.
      return calls_python_ ? RunWithoutGil(take) : take();
    } catch (const std::exception&) {
      error_ = std::current_exception();
      throw;
    }
  }

  const bool numpy_;
  const bool calls_python_;
  const nb::tuple functions_;
  const nb::object all_reduce_;
  std::unique_ptr<Loader> loader_;
  Keys keys_;
  std::exception_ptr error_;  // What the pass under way has thrown.
  std::vector<std::string> warnings_;
  std::optional<Element> undelivered_;
  std::optional<Interval> unreported_wait_;  // The last wait for the GIL.
  uint64_t pass_ = 0;
  int abandoning_ = 0;  // Threads in Abandon().
  int busy_ = 0;        // Threads that use the pass without the GIL.
};

struct Pass {
  nb::object loader;  // A PyLoader; null once the pass has ended.
  uint64_t number;

  int Visit(visitproc visit, void* arg) const {
    Py_VISIT(loader.ptr());
    return 0;
  }
};

// There is no tp_clear: any cycle also runs through a dict or an exception.
template <typename T>
int Traverse(PyObject* self, visitproc visit, void* arg) noexcept {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<T>(self)->Visit(visit, arg) : 0;
}

// A slot and not a method, because it is called for every element.
PyObject* NextOfPass(PyObject* self) noexcept {
  Pass& pass = *nb::inst_ptr<Pass>(self);
  const nb::object loader = pass.loader;
  if (!loader.is_valid()) return nullptr;
  try {
    nb::object element = nb::inst_ptr<PyLoader>(loader)->Next(pass.number);
    if (!element.is_valid()) pass.loader.reset();
    return element.release().ptr();
  } catch (const std::exception&) {
    SetPythonError(std::current_exception());
    return nullptr;
  }
}

nb::list SkippedRecords(const PyLoader& self) {
  nb::list listed;
  for (const Skipped& one : Unlocked([&] { return self.loader().skipped(); })) {
    listed.append(nb::make_tuple(ToPython(one.error), one.end_offset));
  }
  return listed;
}

std::pair<std::string, std::string> Stats(const PyLoader& self) {
  const LoaderStats stats = self.loader().stats();
  return {stats.ToJson(), stats.ToString()};
}

// Binds a const method of the Loader.
template <auto kMethod>
auto Get(const PyLoader& self) {
  return (self.loader().*kMethod)();
}

}  // namespace

void BindLoader(nb::module_& module) {
  nb::enum_<Even>(module, "Even")
      .value("stop", Even::kStop)
      .value("pad", Even::kPad);

  static const std::array<PyType_Slot, 4> kSlots = {
      {{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
       {Py_tp_iternext, reinterpret_cast<void*>(NextOfPass)},
       {Py_tp_traverse, reinterpret_cast<void*>(Traverse<Pass>)},
       {0, nullptr}}};
  const nb::class_<Pass> pass(module, "Pass", nb::type_slots(kSlots.data()));

  static const std::array<PyType_Slot, 2> kLoaderSlots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(Traverse<PyLoader>)},
       {0, nullptr}}};
  nb::class_<PyLoader>(module, "Loader", nb::type_slots(kLoaderSlots.data()))
      .def(
          nb::init<const Dataset&, std::optional<int>, std::optional<int64_t>,
                   std::optional<int64_t>, nb::tuple, bool, std::optional<Even>,
                   nb::object, const std::string&, bool>(),
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
          nb::arg(), nb::arg(), nb::arg("even") = nb::none(),
          nb::arg("all_reduce") = nb::none(), nb::arg("device") = "cpu",
          nb::arg("trace") = false)
      .def("start_pass",
           [](PyLoader& self) {
             return Pass{nb::find(self),
                         self.Abandon([](Loader& it) { it.StartPass(); })};
           })
      .def(
          "use_workers",
          [](PyLoader& self, const nb::dict& workers, nb::handle unpack_error) {
            AttachWorkers(self.loader(), workers, unpack_error);
          })
      .def("preview", [](const PyLoader& self) { return new PyLoader(&self); })
      .def("sharding",
           [](const PyLoader& self) {
             const Sharding& it = self.loader().sharding();
             return nb::make_tuple(it.rank, it.world, it.unsharded, it.deal);
           })
      .def("set_epoch",
           [](PyLoader& self, int64_t epoch) {
             self.Abandon([epoch](Loader& it) { it.SetEpoch(epoch); });
           })
      .def("restore_state",
           [](PyLoader& self, const std::string& state, const Names& allow) {
             self.Abandon(
                 [&](Loader& it) { it.RestoreState(state, ToAllow(allow)); });
           })
      .def("restore_states",
           [](PyLoader& self, const std::vector<std::string>& states,
              const Names& allow) {
             self.Abandon(
                 [&](Loader& it) { it.RestoreStates(states, ToAllow(allow)); });
           })
      .def("epoch", &Get<&Loader::epoch>, ReleaseGil())
      .def("save_state", &Get<&Loader::SaveState>, ReleaseGil())
      .def("gather_states", &Get<&Loader::GatherStates>, ReleaseGil())
      .def("steps_may_differ", &Get<&Loader::StepsMayDiffer>, ReleaseGil())
      .def("length", &Get<&Loader::Length>, ReleaseGil())
      .def("count", &PyLoader::Count, nb::arg().none(), nb::arg())
      .def("skipped", &SkippedRecords)
      .def("trace_json", &Get<&Loader::TraceJson>, ReleaseGil())
      .def("report_html", &Get<&Loader::ReportHtml>, ReleaseGil())
      .def("stats", &Stats, ReleaseGil());
}

}  // namespace pipeline::python
