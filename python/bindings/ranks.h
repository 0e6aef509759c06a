// Sharding, the global shuffle and its indexes, and reaching other ranks.

#ifndef PIPELINE_PYTHON_BINDINGS_RANKS_H_
#define PIPELINE_PYTHON_BINDINGS_RANKS_H_

#include "pipeline/loader.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

void BindRanks(nb::module_& module);

// Calls a function from a list of ints to another, which must outlive it.
AllReduce ToAllReduce(nb::handle function);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_RANKS_H_
