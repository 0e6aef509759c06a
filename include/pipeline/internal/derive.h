// For a stage of the library's own whose work a binding does, as Python's chat
// is. This is not part of the public API.

#ifndef PIPELINE_INTERNAL_DERIVE_H_
#define PIPELINE_INTERNAL_DERIVE_H_

#include <functional>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline::internal {

struct Derivation {
  // The op's type, and all that decides its output. A saved state holds both.
  std::string type;
  std::string arguments;
  // The fields that the function gets. Records may lack the optional ones.
  std::vector<std::string> inputs;
  std::vector<std::string> optional_inputs;
  // Those that it returns, which replace any of the same names.
  std::vector<Field> outputs;
  // If not empty, the output that has the labels of the other outputs' tokens.
  std::string labels;
  std::function<Element(const Element&)> function;
};

// Like Dataset::Map(), but the record keeps its other fields, and an Error of
// the function gains the record's place and can be skipped as damage.
Dataset Derive(const Dataset& input, Derivation derivation,
               CallbackOptions options, const Location& at);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_DERIVE_H_
