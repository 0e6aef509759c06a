// For TensorFlow's chained setters of attributes.

#ifndef PIPELINE_BASE_WITH_H_
#define PIPELINE_BASE_WITH_H_

#include <utility>

namespace pipeline::internal {

// A copy of `attrs` with one field changed.
template <typename Attrs, typename T>
Attrs With(Attrs attrs, T Attrs::*field, T value) {
  attrs.*field = std::move(value);
  return attrs;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_WITH_H_
