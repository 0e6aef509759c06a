// Sharding, the global shuffle and its indexes.

#ifndef PIPELINE_PYTHON_BINDINGS_RANKS_H_
#define PIPELINE_PYTHON_BINDINGS_RANKS_H_

#include "python/bindings/bindings.h"

namespace pipeline::python {

void BindRanks(nb::module_& module);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_RANKS_H_
