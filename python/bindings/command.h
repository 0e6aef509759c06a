// The infeed command, for `python -m infeed`.

#ifndef PIPELINE_PYTHON_BINDINGS_COMMAND_H_
#define PIPELINE_PYTHON_BINDINGS_COMMAND_H_

#include "python/bindings/bindings.h"

namespace pipeline::python {

void BindCommand(nb::module_& module);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_COMMAND_H_
