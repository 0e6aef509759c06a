// The stages and the source that run Python functions.

#include "pipeline/callbacks.h"

#include <nanobind/stl/vector.h>

#include <array>

#include "pipeline/dataset.h"
#include "pipeline/error.h"
#include "python/bindings/call.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/records.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

std::vector<Field> DeclaredFields(nb::handle callback) {
  std::vector<Field> fields;
  for (const auto [name, parts] : nb::cast<nb::dict>(callback.attr("fields"))) {
    fields.push_back({nb::cast<std::string>(name),
                      ParseDType(nb::cast<std::string>(parts[0])),
                      nb::cast<Shape>(parts[1])});
  }
  return fields;
}

CallbackOptions Options(nb::handle callback) {
  return {nb::cast<int>(callback.attr("concurrency")), DeclaredFields(callback),
          [](const std::function<void()>& calls) {
            const WithGil locked;
            calls();
          }};
}

// A null object at the end.
nb::object NextOf(nb::handle iterator) {
  PyObject* item = nullptr;
  GuardedFromExit([&] { item = PyIter_Next(iterator.ptr()); });
  if (item == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::steal(item);
}

// The library's side of an infeed._callbacks.Callback. It refers to that
// weakly, and Datasets and Loaders strongly, so that Python's collector sees
// every cycle through the function.
class Function {
 public:
  explicit Function(nb::handle callback)
      : callback_(KeepAlive(nb::weakref(callback))),
        call_(KeepAlive(Own(PyUnicode_InternFromString("call")))),
        results_(DeclaredFields(callback)),
        seed_globals_(KeepAlive(nb::getattr(callback, "seed_globals"))) {}

  using Group = std::vector<Element>;

  // These seven are as Callback::call.
  void Map(Group& group, Callback::Seeds seeds) {
    group[0] = Run(seeds, [&](nb::handle callback) {
      return ReadOrNone(Invoke(callback, ToDict(group[0], keys_)), callback,
                        group[0].fields());
    });
  }

  void RandomMap(Group& group, Callback::Seeds seeds) {
    group[0] = Run(seeds, [&](nb::handle callback) {
      return ReadOrNone(
          Invoke(callback, ToDict(group[0], keys_), nb::int_(seeds.random)),
          callback, group[0].fields());
    });
  }

  void Filter(Group& group, Callback::Seeds seeds) {
    const bool keeps = Run(seeds, [&](nb::handle callback) {
      return Invoke(callback, ToDict(group[0], keys_)).is(Py_True);
    });
    if (!keeps) group.clear();
  }

  void FlatMap(Group& group, Callback::Seeds seeds) {
    group = Run(seeds, [&](nb::handle callback) {
      return ReadAll(Invoke(callback, ToDict(group[0], keys_)), callback,
                     group[0].fields());
    });
  }

  void MapMany(Group& group, Callback::Seeds seeds) {
    group = Run(seeds, [&](nb::handle callback) {
      nb::dict columns;
      const std::vector<Field>& fields = group.at(0).fields();
      for (size_t i = 0; i < fields.size(); ++i) {
        nb::list column;
        for (const Element& record : group)
          column.append(ToFieldValue(record.tensors()[i]));
        columns[keys_.Get(fields, i)] = column;
      }
      return ReadAll(Invoke(callback, columns), callback, fields);
    });
  }

  // The record holds an index, and the function gives its item.
  void GetItem(Group& group, Callback::Seeds seeds) {
    group[0] = Run(seeds, [&](nb::handle callback) {
      const nb::int_ index(group[0].tensors()[0].scalar<int64_t>());
      return ReadOrNone(Invoke(callback, index), callback, {});
    });
  }

  // The records hold indices, and the function gives a list of their items.
  void GetItems(Group& group, Callback::Seeds seeds) {
    Run(seeds, [&](nb::handle callback) {
      nb::list indices;
      for (const Element& record : group)
        indices.append(record.tensors()[0].scalar<int64_t>());
      const nb::object items = Invoke(callback, indices);
      for (size_t i = 0; i < group.size(); ++i)
        group[i] = ReadOrNone(items[i], callback, {});
    });
  }

  // For a function of the package's own, whose errors are the library's.
  Element Derive(const Element& record) {
    return Run([&](nb::handle callback) {
      return InPython([&] {
        return results_.Read(Invoke(callback, ToDict(record, keys_)), callback,
                             {});
      });
    });
  }

  std::shared_ptr<PyObject> Start() {
    return Run(
        [&](nb::handle callback) { return KeepAlive(Invoke(callback)); });
  }

  std::optional<Element> Advance(nb::handle iterator) {
    return Run([&](nb::handle callback) -> std::optional<Element> {
      const nb::object item = NextOf(iterator);
      if (!item.is_valid()) return std::nullopt;
      return results_.Read(item, callback, {});
    });
  }

 private:
  template <typename Body>
  std::invoke_result_t<Body, nb::handle> Run(const Body& body) {
    const WithGil locked;
    const UserCall call;
    nb::object callback;
    try {
      callback = Own(PyObject_CallNoArgs(callback_.get()));
      if (callback.is_none()) {
        throw Error(Code::kCancelled, "The Loader is being destroyed.");
      }
      return body(callback);
    } catch (const nb::python_error& error) {
      std::rethrow_exception(CarryCallbackException(error, callback));
    }
  }

  // In a worker, it seeds the global generators first.
  template <typename Body>
  std::invoke_result_t<Body, nb::handle> Run(Callback::Seeds seeds,
                                             const Body& body) {
    return Run([&](nb::handle callback) {
      if (seed_globals_.get() != Py_None)
        Call(seed_globals_.get(), nb::make_tuple(seeds.global));
      return body(callback);
    });
  }

  // As Callback::may_give_none.
  Element ReadOrNone(nb::handle result, nb::handle callback,
                     std::span<const Field> input) {
    return result.is_none() ? Element()
                            : results_.Read(result, callback, input);
  }

  template <typename... Arguments>
  nb::object Invoke(nb::handle callback, const Arguments&... arguments) const {
    const std::array<PyObject*, 1 + sizeof...(arguments)> all = {
        callback.ptr(), arguments.ptr()...};
    PyObject* result = nullptr;
    GuardedFromExit([&] {
      result = PyObject_VectorcallMethod(call_.get(), all.data(), all.size(),
                                         nullptr);
    });
    return Own(result);
  }

  // Each is copied before the next is made, which may reuse its arrays.
  std::vector<Element> ReadAll(nb::handle iterator, nb::handle callback,
                               std::span<const Field> input) {
    std::vector<Element> records;
    while (true) {
      const nb::object item = NextOf(iterator);
      if (!item.is_valid()) return records;
      records.push_back(
          results_.Read(item, callback, input, ResultReader::Arrays::kCopy));
    }
  }

  std::shared_ptr<PyObject> callback_;
  std::shared_ptr<PyObject> call_;
  Keys keys_;
  ResultReader results_;
  std::shared_ptr<PyObject> seed_globals_;
};

// What a call says of its function.
struct GivenFunction {
  explicit GivenFunction(CallReader& call) {
    const WithGil locked;
    const nb::object callback = HeldArgument(call, "fn");
    function = std::make_shared<Function>(callback);
    options = Options(callback);
    processes = nb::cast<int>(callback.attr("processes"));
  }

  auto Bind(auto method) const { return std::bind_front(method, function); }

  std::shared_ptr<Function> function;
  CallbackOptions options;
  int processes = 0;
};

// Adds the op of this type, which has the call's function do `method`.
Dataset AddFunction(CallReader& call, std::string type,
                    void (Function::*method)(Function::Group&, Callback::Seeds),
                    Callback callback) {
  const GivenFunction fn(call);
  callback.call = fn.Bind(method);
  callback.processes = fn.processes;
  callback.may_give_none = callback.results == Callback::Results::kOne;
  return AddCallback(call.input(), std::move(type), std::move(callback),
                     fn.options, call.at());
}

const Factory kMap("map", [](CallReader& call) {
  return AddFunction(call, "Map", &Function::Map, {});
});

const Factory kFlatMap("flat_map", [](CallReader& call) {
  return AddFunction(call, "FlatMap", &Function::FlatMap,
                     {.results = Callback::Results::kAny});
});

const Factory kFilter("filter", [](CallReader& call) {
  return AddFunction(call, "Filter", &Function::Filter,
                     {.results = Callback::Results::kItselfOrNone});
});

const Factory kRandomMap("random_map", [](CallReader& call) {
  return AddFunction(call, "RandomMap", &Function::RandomMap,
                     {.seed = call.Get<uint64_t>("seed")});
});

const Factory kMapMany("map_many", [](CallReader& call) {
  return AddFunction(call, "MapMany", &Function::MapMany,
                     {.results = Callback::Results::kAny,
                      .group_size = call.Get<int64_t>("size")});
});

const Factory kGetItem("__getitem__", [](CallReader& call) {
  const auto size = call.Get<int64_t>("size");
  return AddFunction(call, "GetItem",
                     size > 1 ? &Function::GetItems : &Function::GetItem,
                     {.group_size = size,
                      .seed = call.Get<std::optional<uint64_t>>("seed"),
                      .loads = true});
});

const Factory kChat("chat", [](CallReader& call) {
  const GivenFunction fn(call);
  using Names = std::vector<std::string>;
  return Derive(call.input(),
                {.type = "Chat",
                 .arguments = call.Get<std::string>("arguments"),
                 .inputs = call.Get<Names>("inputs"),
                 .optional_inputs = call.Get<Names>("optional_inputs"),
                 .outputs = fn.options.fields,
                 .labels = call.Get<std::string>("labels"),
                 .function = fn.Bind(&Function::Derive),
                 .processes = fn.processes},
                fn.options, call.at());
});

const Factory kFromIterable("from_iterable", [](CallReader& call) {
  const GivenFunction fn(call);
  return FromIterable(
      [function = fn.function]() -> Generator {
        return [function, iterator = function->Start()] {
          return function->Advance(iterator.get());
        };
      },
      fn.options, call.at());
});

}  // namespace
}  // namespace pipeline::python
