// The check of an option that is a chance, or a share of something.

#ifndef PIPELINE_STAGES_COMMON_CHECK_SHARE_H_
#define PIPELINE_STAGES_COMMON_CHECK_SHARE_H_

#include <string_view>

#include "src/base/fail.h"

namespace pipeline::internal {

// Throws InvalidArgument unless it is from 0 to 1.
inline void CheckShare(std::string_view name, double share) {
  if (!(share >= 0 && share <= 1))
    FailArgument("{} is {}, but must be from 0 to 1.", name, share);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_COMMON_CHECK_SHARE_H_
