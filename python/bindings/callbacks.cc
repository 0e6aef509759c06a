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
        results_(DeclaredFields(callback)) {}

  Element Map(const Element& record) {
    return Run([&](nb::handle callback) {
      return results_.Read(Invoke(callback, ToDict(record, keys_)), callback,
                           record.fields());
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

  Element RandomMap(const Element& record, uint64_t random) {
    return Run([&](nb::handle callback) {
      return results_.Read(
          Invoke(callback, ToDict(record, keys_), nb::int_(random)), callback,
          record.fields());
    });
  }

  bool Filter(const Element& record) {
    return Run([&](nb::handle callback) {
      return Invoke(callback, ToDict(record, keys_)).is(Py_True);
    });
  }

  std::vector<Element> FlatMap(const Element& record) {
    return Run([&](nb::handle callback) {
      return ReadAll(Invoke(callback, ToDict(record, keys_)), callback,
                     record.fields());
    });
  }

  std::vector<Element> MapMany(const std::vector<Element>& records) {
    return Run([&](nb::handle callback) {
      nb::dict columns;
      const std::vector<Field>& fields = records.at(0).fields();
      for (size_t i = 0; i < fields.size(); ++i) {
        nb::list column;
        for (const Element& record : records) {
          column.append(ToPython(record.tensors()[i]));
        }
        columns[keys_.Get(fields, i)] = column;
      }
      return ReadAll(Invoke(callback, columns), callback, fields);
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
};

// What a call says of its function.
struct GivenFunction {
  explicit GivenFunction(CallReader& call) {
    const WithGil locked;
    const nb::object callback = HeldArgument(call, "fn");
    function = std::make_shared<Function>(callback);
    options = Options(callback);
  }

  auto Bind(auto method) const { return std::bind_front(method, function); }

  std::shared_ptr<Function> function;
  CallbackOptions options;
};

const Factory kMap("map", [](CallReader& call) {
  const GivenFunction fn(call);
  return call.input().Map(fn.Bind(&Function::Map), fn.options, call.at());
});

const Factory kFlatMap("flat_map", [](CallReader& call) {
  const GivenFunction fn(call);
  return call.input().FlatMap(fn.Bind(&Function::FlatMap), fn.options,
                              call.at());
});

const Factory kFilter("filter", [](CallReader& call) {
  const GivenFunction fn(call);
  return call.input().Filter(fn.Bind(&Function::Filter), fn.options, call.at());
});

const Factory kRandomMap("random_map", [](CallReader& call) {
  const GivenFunction fn(call);
  return call.input().RandomMap(fn.Bind(&Function::RandomMap),
                                {call.Get<uint64_t>("seed"), fn.options},
                                call.at());
});

const Factory kMapMany("map_many", [](CallReader& call) {
  const GivenFunction fn(call);
  return call.input().MapMany(fn.Bind(&Function::MapMany),
                              call.Get<int64_t>("size"), fn.options, call.at());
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
                 .function = fn.Bind(&Function::Derive)},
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
