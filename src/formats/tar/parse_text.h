// Gives a field of bytes the type that its text stands for.

#ifndef PIPELINE_FORMATS_TAR_PARSE_TEXT_H_
#define PIPELINE_FORMATS_TAR_PARSE_TEXT_H_

#include <string>

#include "pipeline/dataset.h"

namespace pipeline::internal {

// A number may have white space around it. Text and json are only checked.
Dataset ParseText(const Dataset& input, const std::string& field, DType dtype,
                  const Location& at);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TAR_PARSE_TEXT_H_
