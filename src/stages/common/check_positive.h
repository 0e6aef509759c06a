// A check that the options of several stages share.

#ifndef PIPELINE_STAGES_COMMON_CHECK_POSITIVE_H_
#define PIPELINE_STAGES_COMMON_CHECK_POSITIVE_H_

#include <cstdint>
#include <string_view>

#include "src/base/fail.h"

namespace pipeline::internal {

// Returns `value`. Throws InvalidArgument, naming the option, if it is below 1.
inline int64_t CheckPositive(std::string_view option, int64_t value) {
  if (value < 1)
    FailArgument("{} is {}, but must be at least 1.", option, value);
  return value;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_CHECK_POSITIVE_H_
