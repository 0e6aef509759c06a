// A batch's ragged fields, which Python gets as lists of arrays.

#ifndef PIPELINE_PYTHON_BINDINGS_RAGGED_H_
#define PIPELINE_PYTHON_BINDINGS_RAGGED_H_

#include <functional>

#include "pipeline/dataset.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

using Convert = std::function<nb::object(const Tensor&)>;

// In `fields`, which holds the element's, makes each ragged one a list of its
// rows and removes its shapes.
void ListRaggedRows(const Element& element, nb::dict& fields,
                    const Convert& convert);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_RAGGED_H_
