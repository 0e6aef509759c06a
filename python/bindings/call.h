// Makes Datasets from calls, which are plain data. Every op that takes only
// such data has its factory in the library, and needs no code here.

#ifndef PIPELINE_PYTHON_BINDINGS_CALL_H_
#define PIPELINE_PYTHON_BINDINGS_CALL_H_

#include <string_view>

#include "pipeline/internal/call_reader.h"
#include "pipeline/internal/callback.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

using internal::AddCallback;
using internal::Callback;
using internal::CallReader;
using internal::Derive;
using internal::Factory;

// An argument that is an infeed._arguments.Held. A factory runs without the
// GIL, so it must take that first.
nb::object HeldArgument(CallReader& call, std::string_view name);

// A call's name, arguments and place, as _core.build() takes them.
nb::tuple DescribeCall(const internal::Call& call);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_CALL_H_
