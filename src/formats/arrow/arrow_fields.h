// Which fields an Arrow schema gives, and where in a batch their values lie.

#ifndef PIPELINE_FORMATS_ARROW_ARROW_FIELDS_H_
#define PIPELINE_FORMATS_ARROW_ARROW_FIELDS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "pipeline/arrow.h"
#include "src/formats/arrow/arrow_values.h"

namespace pipeline::internal {

struct ArrowField {
  Field field;  // Its name is a column's, or the path to a member.
  std::optional<Tensor> default_value{};
  // Stands in for a null among floats that have no default, as pandas stores a
  // NaN. Unlike a default, it does not stand in for a list.
  std::optional<Tensor> nan{};
};

// `schema` is that of a record batch. Throws InvalidArgument.
std::vector<ArrowField> ChooseArrowFields(const ArrowSchema& schema,
                                          const ReadArrowOptions& options);

// Of their names, types and defaults. Saved states depend on it.
uint64_t HashArrowFields(const std::vector<ArrowField>& fields);

// A child's index for each level from `root`: down to a tensor's elements, or
// to what is written as json. Throws InvalidArgument if the field is not there.
std::vector<size_t> RouteToField(const ArrowType& root, const Field& field);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_FIELDS_H_
