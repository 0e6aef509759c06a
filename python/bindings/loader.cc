#include "pipeline/loader.h"

#include <nanobind/stl/optional.h>

#include <array>
#include <chrono>
#include <thread>

#include "pipeline/error.h"
#include "python/bindings/batching.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval(50);

// A Loader that numbers its passes, so that an iterator knows whether the one
// under way is its own. The GIL guards the members.
class PyLoader {
 public:
  PyLoader(const Dataset& dataset, std::optional<int> threads,
           std::optional<int64_t> memory, bool numpy)
      : numpy_(numpy) {
    for (const Field& field : dataset.fields()) {
      if (numpy) RequireDType(field.dtype);
      names_.push_back(nb::cast(field.name));
    }
    const WithoutGil unlocked;
    loader_.emplace(dataset, LoaderOptions{threads, memory});
  }
  PyLoader(const PyLoader&) = delete;
  PyLoader& operator=(const PyLoader&) = delete;
  ~PyLoader() {
    const WithoutGil unlocked;  // It joins threads.
    loader_.reset();
  }

  const Loader& loader() const { return *loader_; }

  // Runs `move`, which abandons the pass under way, once no other thread is
  // using that pass. Returns the number of the pass that follows.
  template <typename Move>
  uint64_t Abandon(const Move& move) {
    const Count moving(moving_);
    while (busy_ > 0) LetOthersRun();
    {
      const Count busy(busy_);
      const WithoutGil unlocked;
      move(*loader_);
    }
    return ++pass_;  // Not if it was refused: then the old pass goes on.
  }

  // The next element of pass number `pass`, or a null object at its end.
  nb::object Next(uint64_t pass) {
    while (!Ready(pass)) {
      if (moving_ > 0) {
        LetOthersRun();
      } else {
        const Count busy(busy_);
        const WithoutGil unlocked;
        loader_->WaitFor(kSignalInterval);
      }
    }
    const std::optional<Element> element = loader_->Next();
    if (!element) return {};
    nb::dict fields;
    for (size_t i = 0; i < names_.size(); ++i) {
      fields[names_[i]] = Deliver(element->tensors()[i]);
    }
    ListRaggedRows(*element, fields,
                   [this](const Tensor& row) { return Deliver(row); });
    return fields;
  }

 private:
  class Count {
   public:
    explicit Count(int& count) : count_(&count) { ++*count_; }
    Count(const Count&) = delete;
    Count& operator=(const Count&) = delete;
    ~Count() { --*count_; }

   private:
    int* count_;
  };

  // Other frameworks get a _core.Tensor, which the package converts.
  nb::object Deliver(const Tensor& tensor) const {
    if (numpy_ || IsString(tensor.dtype())) return ToPython(tensor);
    return nb::cast(tensor, nb::rv_policy::copy);
  }

  // Not a lock, which a fork could leave held.
  void LetOthersRun() const {
    const WithoutGil unlocked;
    loader_->epoch();  // Throws after a fork, when nobody is left to finish.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  // Signals come first, so that an interrupt never costs an element.
  bool Ready(uint64_t pass) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (pass != pass_) {
      throw Error(Code::kFailedPrecondition,
                  "This iterator's pass was abandoned by a later iter(), "
                  "set_epoch() or load_state_dict() on its Loader.");
    }
    return moving_ == 0 && loader_->WaitFor({});
  }

  const bool numpy_;
  std::optional<Loader> loader_;
  std::vector<nb::object> names_;
  uint64_t pass_ = 0;
  int moving_ = 0;  // Threads in Abandon().
  int busy_ = 0;    // Threads that use the pass without the GIL.
};

struct Pass {
  nb::object loader;  // A PyLoader; null once the pass has ended.
  uint64_t number;
};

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

nb::dict Stats(const PyLoader& self) {
  LoaderStats stats;
  {
    const WithoutGil unlocked;
    stats = self.loader().stats();
  }
  nb::dict named;
  named["elements"] = stats.elements;
  named["records_read"] = stats.records_read;
  named["bytes_read"] = stats.bytes_read;
  named["files_completed"] = stats.files_completed;
  named["wait_seconds"] = stats.wait_seconds;
  return named;
}

}  // namespace

void BindLoader(nb::module_& module) {
  static const std::array<PyType_Slot, 3> kSlots = {
      {{Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
       {Py_tp_iternext, reinterpret_cast<void*>(NextOfPass)},
       {0, nullptr}}};
  const nb::class_<Pass> pass(module, "Pass", nb::type_slots(kSlots.data()));

  nb::class_<PyLoader>(module, "Loader")
      .def(nb::init<const Dataset&, std::optional<int>, std::optional<int64_t>,
                    bool>(),
           nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("start_pass",
           [](PyLoader& self) {
             return Pass{nb::find(self),
                         self.Abandon([](Loader& it) { it.StartPass(); })};
           })
      .def("set_epoch",
           [](PyLoader& self, int64_t epoch) {
             self.Abandon([epoch](Loader& it) { it.SetEpoch(epoch); });
           })
      .def("restore_state",
           [](PyLoader& self, const std::string& state) {
             self.Abandon([&state](Loader& it) { it.RestoreState(state); });
           })
      .def(
          "epoch", [](const PyLoader& self) { return self.loader().epoch(); },
          ReleaseGil())
      .def(
          "save_state",
          [](const PyLoader& self) { return self.loader().SaveState(); },
          ReleaseGil())
      .def("stats", &Stats);
}

}  // namespace pipeline::python
