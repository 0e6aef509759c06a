// How long a server asks its client to wait before the next request.

#ifndef PIPELINE_REMOTE_RETRY_AFTER_H_
#define PIPELINE_REMOTE_RETRY_AFTER_H_

#include <optional>

#include "src/remote/loop.h"

namespace pipeline::internal {

// From `Retry-After`, which holds seconds or a date. 0 if it asks for no wait.
double RetryAfterSeconds(const HttpResponse& response);

// From `RateLimit`, such as `"resolvers";r=0;t=55`: the time until each quota
// that is used up starts anew. Nothing if none is used up.
std::optional<double> RateLimitSeconds(const HttpResponse& response);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_RETRY_AFTER_H_
