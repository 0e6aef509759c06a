// What Dataset::NextToken() does with each field of its input.

#ifndef PIPELINE_STAGES_TEXT_NEXT_TOKEN_LAYOUT_H_
#define PIPELINE_STAGES_TEXT_NEXT_TOKEN_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/batching.h"
#include "src/data/schema.h"
#include "src/engine/roles.h"

namespace pipeline::internal {

struct NextTokenLayout {
  // Throws InvalidArgument if the fields do not fit, or if the targets that
  // must be ignored could not be told.
  NextTokenLayout(const Schema& input, const Roles& roles,
                  const std::string& field, const NextTokenOptions& options);

  // A field of the output. It is made from the input's field `from`.
  struct Output {
    enum Kind : uint8_t {
      kUnchanged,
      kInputs,
      kTargets,
      kWithInputs,   // Loses its last value.
      kWithTargets,  // Loses its first.
      kCumulativeLengths,
    };

    Kind kind;
    size_t from;
  };

  Schema fields;  // These two have an entry for each field of the output.
  std::vector<Output> outputs;
  size_t tokens;  // This and the optional ones are indices of input fields.
  size_t axis;    // Of the tokens: 1 after a batch, and otherwise 0.
  // If negative tokens are padding: what the inputs have in their place.
  std::optional<int64_t> padding;
  // The fields that tell which targets to ignore.
  std::optional<size_t> positions;
  std::optional<size_t> segments;
  std::optional<size_t> cumulative_lengths;
  std::optional<size_t> valid;
  bool across_segments;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_TEXT_NEXT_TOKEN_LAYOUT_H_
