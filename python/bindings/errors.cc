#include "python/bindings/errors.h"

#include <memory>
#include <new>
#include <stdexcept>

#include "pipeline/error.h"
#include "python/bindings/gil.h"

namespace pipeline::python {
namespace {

class CarriedException : public std::runtime_error {
 public:
  explicit CarriedException(nb::handle exception)
      : std::runtime_error(nb::inst_name(exception).c_str()),
        exception_(KeepAlive(exception)),
        traceback_(KeepAlive(nb::getattr(exception, "__traceback__"))) {}

  // Has `callback` own the exception until it is raised, so that the collector
  // sees it. It may never be raised, and its traceback often leads to the
  // Loader.
  void StoreIn(nb::handle callback) {
    const nb::tuple both = nb::make_tuple(nb::handle(exception_.get()),
                                          nb::handle(traceback_.get()));
    held_ = KeepAlive(Call(callback.attr("hold"), nb::make_tuple(both)));
    exception_ = traceback_ = nullptr;
  }

  // Restores the first traceback, or each consumer would add its frames to it.
  void Raise() const {
    if (!exception_) {
      const nb::object both =
          Call(nb::getattr(held_.get(), "take"), nb::tuple());
      if (!both.is_none()) {
        traceback_ = KeepAlive(both[1]);
        exception_ = KeepAlive(both[0]);
      }
    }
    if (!exception_) return PyErr_SetString(PyExc_RuntimeError, what());
    PyException_SetTraceback(exception_.get(), traceback_.get());
    PyErr_SetObject(nb::handle(exception_.get()).type().ptr(),
                    exception_.get());
  }

  int Visit(visitproc visit, void* arg) const {
    Py_VISIT(exception_.get());
    Py_VISIT(traceback_.get());
    return 0;
  }

 private:
  // The GIL guards them.
  mutable std::shared_ptr<PyObject> exception_;
  mutable std::shared_ptr<PyObject> traceback_;
  std::shared_ptr<PyObject> held_;
};

// Unlike a queue's error, it reaches only one Loader.
class CallbackException : public CarriedException {
 public:
  using CarriedException::CarriedException;
};

// infeed.Error, which is never freed.
nb::handle& ErrorType() {
  static nb::handle type;
  return type;
}

// Rethrows any other exception, for nanobind's own translators.
void Translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    try {
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      PyErr_SetObject(ErrorType().ptr(), ToPython(error).ptr());
    } catch (const CarriedException& carried) {
      carried.Raise();
    }
  } catch (nb::python_error& error) {
    error.restore();
  }
}

// The inverse of CodeName(), and kUnknown for any other name.
Code CodeNamed(nb::handle name) {
  const auto text = nb::cast<std::string>(name);
  for (int i = 1; i <= static_cast<int>(Code::kDataLoss); ++i) {
    if (CodeName(static_cast<Code>(i)) == text) return static_cast<Code>(i);
  }
  return Code::kUnknown;
}

}  // namespace

nb::object ToPython(const Error& error) {
  const std::string code(CodeName(error.code()));
  const std::string message(error.marked_message());
  const RecordPlace* place = error.place();
  const auto if_known = [](int64_t number) {
    return number < 0 ? nb::none() : nb::cast(number);
  };
  return Call(ErrorType(), place != nullptr
                               ? nb::make_tuple(code, message, place->file,
                                                if_known(place->record),
                                                if_known(place->offset))
                               : nb::make_tuple(code, message));
}

void RethrowFromPython(const nb::python_error& error) {
  if (!error.matches(ErrorType()))
    std::rethrow_exception(CarryException(error.value()));
  throw Error(CodeNamed(error.value().attr("code")),
              nb::cast<std::string>(error.value().attr("_marked_message")));
}

std::exception_ptr CarryException(nb::handle exception) {
  return std::make_exception_ptr(CarriedException(exception));
}

std::exception_ptr CarryCallbackException(const nb::python_error& error,
                                          nb::handle callback) {
  nb::object exception = nb::borrow(error.value());
  if (error.matches(PyExc_StopIteration)) {
    const nb::object cause = exception;
    exception =
        Call(PyExc_RuntimeError,
             nb::make_tuple("A Dataset's function raised StopIteration, "
                            "which would look like the end of the data."));
    exception.attr("__cause__") = cause;
  }
  CallbackException carried(exception);
  if (callback.is_valid()) carried.StoreIn(callback);
  return std::make_exception_ptr(std::move(carried));
}

int VisitCallbackException(const std::exception_ptr& exception, visitproc visit,
                           void* arg) noexcept {
  if (!exception) return 0;
  try {
    std::rethrow_exception(exception);
  } catch (const CallbackException& carried) {
    return carried.Visit(visit, arg);
  } catch (...) {
    return 0;
  }
}

void SetPythonError(const std::exception_ptr& exception) noexcept {
  try {
    Translate(exception, nullptr);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void BindErrors() {
  ErrorType() =
      nb::getattr(nb::module_::import_("infeed._error"), "Error").release();
  nb::register_exception_translator(Translate);
}

}  // namespace pipeline::python
