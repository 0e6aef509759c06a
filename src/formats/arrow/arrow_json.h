// Nested Arrow values as the text of JSON.

#ifndef PIPELINE_FORMATS_ARROW_ARROW_JSON_H_
#define PIPELINE_FORMATS_ARROW_ARROW_JSON_H_

#include <cstdint>
#include <span>
#include <string>

#include "src/formats/arrow/arrow_values.h"

namespace pipeline::internal {

// Appends item `i`. Of the structs on `route`, which has a child's index for
// each level, only that member is written. There must be no binary values.
void AppendArrowJson(const ArrowValues& values, int64_t i,
                     std::span<const size_t> route, std::string& out);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_ARROW_ARROW_JSON_H_
