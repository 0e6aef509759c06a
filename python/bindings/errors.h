// Exceptions that cross between the languages.

#ifndef PIPELINE_PYTHON_BINDINGS_ERRORS_H_
#define PIPELINE_PYTHON_BINDINGS_ERRORS_H_

#include <exception>

#include "python/bindings/bindings.h"

namespace pipeline::python {

// Carries a Python exception through the library. Each time that it is thrown
// into Python, it arrives as the same object.
std::exception_ptr CarryException(nb::handle exception);

// Makes a C++ exception the pending Python one.
void SetPythonError(const std::exception_ptr& exception) noexcept;

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_ERRORS_H_
