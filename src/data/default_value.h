// A Feature's default, in the type and shape of its field.

#ifndef PIPELINE_DATA_DEFAULT_VALUE_H_
#define PIPELINE_DATA_DEFAULT_VALUE_H_

#include <string>

#include "pipeline/element.h"
#include "pipeline/tensor.h"

namespace pipeline::internal {

// A scalar fills a fixed shape. Throws InvalidArgument if it does not fit.
Tensor ConvertDefault(const Tensor& given, const Field& field);
// For a saved state: " or " and a hash.
std::string DescribeDefault(const Tensor& value);

}  // namespace pipeline::internal

#endif  // PIPELINE_DATA_DEFAULT_VALUE_H_
