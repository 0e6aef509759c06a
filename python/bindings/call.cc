#include "python/bindings/call.h"

#include <nanobind/stl/vector.h>

#include <map>
#include <set>
#include <utility>

#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

using internal::Value;

Value::Dict ToArguments(const nb::dict& items);

Value ToValue(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return {object.is(Py_True)};
  if (nb::isinstance<nb::int_>(object)) {
    int64_t number = 0;
    if (nb::try_cast(object, number)) return {number};
    return {nb::cast<uint64_t>(object)};
  }
  if (nb::isinstance<nb::float_>(object)) return {nb::cast<double>(object)};
  if (nb::isinstance<nb::str>(object)) {
    return ToValue(Own(
        PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape")));
  }
  if (nb::isinstance<nb::bytes>(object)) return {nb::cast<std::string>(object)};
  if (nb::isinstance<nb::dict>(object))
    return {ToArguments(nb::borrow<nb::dict>(object))};
  if (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object)) {
    Value::List items;
    items.reserve(nb::len(object));
    for (const nb::handle item : object) items.push_back(ToValue(item));
    return {std::move(items)};
  }
  // Python's collector cannot see a reference from here, and a function often
  // leads back to its Dataset. So the Python Dataset owns the object, and this
  // reference is weak.
  return {Value::Object(KeepAlive(nb::weakref(object)))};
}

Value::Dict ToArguments(const nb::dict& items) {
  Value::Dict values;
  for (const auto [key, item] : items)
    values.push_back({std::get<std::string>(ToValue(key).data), ToValue(item)});
  return values;
}

// The reverse of ToValue(). Bytes come back as str, which ToValue() treats
// alike.
struct FromValue {
  nb::object operator()(std::monostate /*none*/) const { return nb::none(); }
  nb::object operator()(const auto& plain) const { return nb::cast(plain); }
  nb::object operator()(const Value::Object& weak) const {
    return Own(PyObject_CallNoArgs(static_cast<PyObject*>(weak.get())));
  }
  nb::object operator()(const Value::List& values) const {
    nb::list items;
    for (const Value& value : values)
      items.append(std::visit(*this, value.data));
    return items;
  }
  nb::object operator()(const Value::Dict& values) const {
    nb::dict items;
    for (const auto& [key, value] : values)
      items[nb::cast(key)] = std::visit(*this, value.data);
    return items;
  }
};

Dataset Build(std::string name, std::vector<Dataset> inputs,
              const nb::dict& arguments, Location at) {
  internal::Call call = {std::move(name), std::move(inputs),
                         ToArguments(arguments), std::move(at)};
  const WithoutGil unlocked;  // A source lists and reads its files.
  return internal::Build(std::move(call));
}

// Appends the calls that made the Dataset, each after its inputs and only once.
// Returns the place of its own.
size_t ListCalls(const Dataset& dataset, nb::list& calls,
                 std::map<const internal::Call*, size_t>& places) {
  const internal::Call* call = internal::CallOf(dataset);
  if (places.contains(call)) return places[call];
  std::vector<size_t> inputs;
  inputs.reserve(call->inputs.size());
  for (const Dataset& input : call->inputs)
    inputs.push_back(ListCalls(input, calls, places));
  calls.append(nb::make_tuple(call->name, inputs, FromValue()(call->arguments),
                              call->at));
  return places[call] = calls.size() - 1;
}

// The Datasets that its sources' calls made, in the order of ListCalls().
void ListSources(const Dataset& dataset, std::vector<Dataset>& sources,
                 std::set<const internal::Call*>& seen) {
  const internal::Call* call = internal::CallOf(dataset);
  if (!seen.insert(call).second) return;
  for (const Dataset& input : call->inputs) ListSources(input, sources, seen);
  if (call->inputs.empty()) sources.push_back(dataset);
}

}  // namespace

nb::object HeldArgument(CallReader& call, std::string_view name) {
  return FromValue()(call.Get<Value::Object>(name));
}

nb::tuple DescribeCall(const internal::Call& call) {
  return nb::make_tuple(call.name, FromValue()(call.arguments), call.at);
}

void BindCall(nb::module_& module) {
  module.def("build", &Build);
  module.def("is_batched", &internal::IsBatched);
  module.def("sources", [](const Dataset& dataset) {
    std::vector<Dataset> sources;
    std::set<const internal::Call*> seen;
    ListSources(dataset, sources, seen);
    return sources;
  });
  module.def("calls", [](const Dataset& dataset) {
    nb::list calls;
    std::map<const internal::Call*, size_t> places;
    ListCalls(dataset, calls, places);
    return calls;
  });
}

}  // namespace pipeline::python
