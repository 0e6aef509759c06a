// The methods of Dataset that batch and pack, and their ragged fields.

#ifndef PIPELINE_PYTHON_BINDINGS_BATCHING_H_
#define PIPELINE_PYTHON_BINDINGS_BATCHING_H_

#include <functional>

#include "pipeline/dataset.h"
#include "python/bindings/bindings.h"

namespace pipeline::python {

void BindBatching(nb::class_<Dataset>& dataset);

using Convert = std::function<nb::object(const Tensor&)>;

// In `fields`, which holds the element's, makes each ragged one a list of its
// rows and removes its shapes.
void ListRaggedRows(const Element& element, nb::dict& fields,
                    const Convert& convert);

}  // namespace pipeline::python

#endif  // PIPELINE_PYTHON_BINDINGS_BATCHING_H_
