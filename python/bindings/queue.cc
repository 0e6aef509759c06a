#include "pipeline/queue.h"

#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "pipeline/resources.h"
#include "python/bindings/bindings.h"
#include "python/bindings/errors.h"
#include "python/bindings/tensors.h"
#include "python/bindings/wait.h"

namespace pipeline::python {
namespace {

std::vector<DType> ToDTypes(const std::vector<std::string>& names) {
  std::vector<DType> dtypes;
  for (const std::string& name : names) {
    dtypes.push_back(ParseDType(name));
    RequireDType(dtypes.back());
  }
  return dtypes;
}

std::vector<std::string> DTypeNames(const Queue& queue) {
  std::vector<std::string> names;
  for (const DType dtype : queue.dtypes()) names.emplace_back(DTypeName(dtype));
  return names;
}

template <typename Attrs = QueueAttrs>
Attrs ToAttrs(const nb::dict& given) {
  Attrs attrs;
  Take(given, "capacity", attrs.capacity);
  Take(given, "shapes", attrs.shapes);
  Take(given, "container", attrs.container);
  Take(given, "shared_name", attrs.shared_name);
  return attrs;
}

Queue MakeQueue(const std::string& kind, const std::vector<std::string>& names,
                const nb::dict& given, const Location& at) {
  const std::vector<DType> dtypes = ToDTypes(names);
  if (kind == "FIFOQueue") return FIFOQueue(dtypes, ToAttrs(given), at);
  if (kind == "PriorityQueue") return PriorityQueue(dtypes, ToAttrs(given), at);
  if (kind == "PaddingFIFOQueue") {
    std::vector<Scalar> padding_values;
    Take(given, "padding_values", padding_values);
    return PaddingFIFOQueue(dtypes, ToAttrs(given), padding_values, at);
  }
  auto attrs = ToAttrs<RandomShuffleQueueAttrs>(given);
  Take(given, "min_after_dequeue", attrs.min_after_dequeue);
  Take(given, "seed", attrs.seed);
  Take(given, "seed2", attrs.seed2);
  return RandomShuffleQueue(dtypes, attrs, at);
}

// Single elements are tried first with the GIL, which is slow to get back from
// a busy thread.
void Enqueue(Queue& queue, const nb::list& packed, const nb::tuple& limits) {
  const Tuple element = ToTuple(packed);
  if (queue.TryEnqueue(element)) return;
  RunBlocking(limits, [&](const Wait& wait) { queue.Enqueue(element, wait); });
}

nb::object Dequeue(Queue& queue, const nb::tuple& limits) {
  std::optional<Tuple> element = queue.TryDequeue();
  if (!element) {
    element = RunBlocking(
        limits, [&](const Wait& wait) { return queue.Dequeue(wait); });
  }
  return ToPython(element);
}

void EnqueueMany(Queue& queue, const nb::list& packed,
                 const nb::tuple& limits) {
  const Tuple elements = ToTuple(packed);
  RunBlocking(limits,
              [&](const Wait& wait) { queue.EnqueueMany(elements, wait); });
}

template <auto kMethod>
nb::object DequeueBatch(Queue& queue, int64_t n, bool lengths,
                        const std::string& device, int64_t max_batch_bytes,
                        const nb::tuple& limits) {
  return ToPython(RunBlocking(limits, [&](const Wait& wait) {
    return (queue.*kMethod)(n, wait, {lengths, device, max_batch_bytes});
  }));
}

template <auto kMethod>
nb::object TryDequeueBatch(Queue& queue, int64_t n, bool lengths,
                           const std::string& device, int64_t max_batch_bytes) {
  return ToPython([&] {
    const WithoutGil unlocked;  // It copies.
    return (queue.*kMethod)(n, {lengths, device, max_batch_bytes});
  }());
}

void Close(Queue& queue, bool cancel, const nb::tuple& limits) {
  RunBlocking(limits, [&](const Wait& wait) { queue.Close({cancel}, wait); });
}

}  // namespace

void BindQueue(nb::module_& module) {
  nb::class_<std::stop_source>(module, "StopSource")
      .def(nb::init<>())
      .def(
          "request_stop", [](std::stop_source& self) { self.request_stop(); },
          ReleaseGil())
      .def("stop_requested",
           [](const std::stop_source& self) { return self.stop_requested(); });

  nb::class_<Queue>(module, "Queue")
      .def("enqueue", &Enqueue)
      .def("enqueue_many", &EnqueueMany)
      .def("dequeue", &Dequeue)
      .def("dequeue_many", &DequeueBatch<&Queue::DequeueMany>)
      .def("dequeue_up_to", &DequeueBatch<&Queue::DequeueUpTo>)
      .def("try_enqueue",
           [](Queue& self, const nb::list& packed) {
             return self.TryEnqueue(ToTuple(packed));
           })
      .def("try_enqueue_many",
           [](Queue& self, const nb::list& packed) {
             return self.TryEnqueueMany(ToTuple(packed));
           })
      .def("try_dequeue",
           [](Queue& self) { return ToPython(self.TryDequeue()); })
      .def("try_dequeue_many", &TryDequeueBatch<&Queue::TryDequeueMany>)
      .def("try_dequeue_up_to", &TryDequeueBatch<&Queue::TryDequeueUpTo>)
      .def("close", &Close)
      .def("close_with_error",
           [](Queue& self, nb::handle error) {
             self.CloseWithError(CarryException(error));
           })
      .def("size", &Queue::Size)
      .def("is_closed", &Queue::IsClosed)
      .def("dtypes", &DTypeNames)
      .def("shapes", &Queue::shapes)
      .def("name", &Queue::name)
      .def("creation", [](const Queue& self) {
        return ToBytes(self.creation().Serialize());
      });
  module.def("make_queue", &MakeQueue);

  module.def(
      "reset_container", [](const std::string& name) { ResetContainer(name); },
      ReleaseGil());
  module.def("list_container",
             [](const std::string& name) { return ListContainer(name); });
}

}  // namespace pipeline::python
