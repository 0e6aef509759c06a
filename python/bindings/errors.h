// Exceptions that cross between the languages.

#ifndef PIPELINE_PYTHON_BINDINGS_ERRORS_H_
#define PIPELINE_PYTHON_BINDINGS_ERRORS_H_

#include <exception>

#include "pipeline/error.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"

namespace pipeline::python {

// An infeed.Error.
nb::object ToPython(const Error& error);

// An infeed.Error becomes the library's again, so that it can gain a record's
// place and be skipped as damage. Any other exception is carried.
[[noreturn]] void RethrowFromPython(const nb::python_error& error);

// Runs `body`, which calls Python code, on any thread. It takes the GIL, and
// throws what Python raises as RethrowFromPython() does.
template <typename Body>
auto InPython(const Body& body) {
  const WithGil locked;
  const UserCall call;
  try {
    return body();
  } catch (const nb::python_error& error) {
    RethrowFromPython(error);
  }
}

// Carries a Python exception through the library. Each time that it is thrown
// into Python, it arrives as the same object.
std::exception_ptr CarryException(nb::handle exception);

// Likewise, for what a Dataset's function raised. Give its `callback` unless it
// goes straight to the Loader's caller.
std::exception_ptr CarryCallbackException(const nb::python_error& error,
                                          nb::handle callback = {});
// Shows the collector what such an exception holds; others are passed over. Its
// traceback often leads back to the Loader, which alone may call this.
int VisitCallbackException(const std::exception_ptr& exception, visitproc visit,
                           void* arg) noexcept;

// Makes a C++ exception the pending Python one.
void SetPythonError(const std::exception_ptr& exception) noexcept;

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_ERRORS_H_
