// Makes Datasets from calls, which are plain data. Every op that takes only
// such data has its factory in the library, and needs no code here.

#ifndef PIPELINE_PYTHON_BINDINGS_CALL_H_
#define PIPELINE_PYTHON_BINDINGS_CALL_H_

#include <string_view>

#include "pipeline/internal/call_reader.h"
#include "pipeline/internal/derive.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

using internal::CallReader;
using internal::Derive;
using internal::Factory;

// An argument that is an infeed._arguments.Held. A factory runs without the
// GIL, so it must take that first.
nb::object HeldArgument(CallReader& call, std::string_view name);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_CALL_H_
