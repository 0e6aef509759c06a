// Both ends of worker processes and Ray actors.

#ifndef PIPELINE_PYTHON_BINDINGS_WORKERS_H_
#define PIPELINE_PYTHON_BINDINGS_WORKERS_H_

#include "pipeline/loader.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

// `workers` has a _core.Workers for each Chain::processes.
// `unpack_error(packed, where)` raises what a worker's `pack_error` made.
void AttachWorkers(Loader& loader, const nb::dict& workers,
                   nb::handle unpack_error);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_WORKERS_H_
