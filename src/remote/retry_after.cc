#include "src/remote/retry_after.h"

#include <algorithm>
#include <ctime>
#include <string>

#include "src/base/parse.h"
#include "src/remote/libcurl.h"

namespace pipeline::internal {
namespace {

std::optional<time_t> ParseHttpDate(std::string_view text) {
  const time_t time = Curl().getdate(std::string(text).c_str(), nullptr);
  return time < 0 ? std::nullopt : std::optional(time);
}

}  // namespace

double RetryAfterSeconds(const HttpResponse& response) {
  const std::string_view text = response.Header("retry-after");
  if (const auto seconds = ParseDigits(text)) {
    return static_cast<double>(*seconds);
  }
  const std::optional<time_t> then = ParseHttpDate(text);
  if (!then) return 0;
  // By the server's clock, since this machine's may differ.
  const time_t now =
      ParseHttpDate(response.Header("date")).value_or(std::time(nullptr));
  return std::max(std::difftime(*then, now), 0.0);
}

std::optional<double> RateLimitSeconds(const HttpResponse& response) {
  std::optional<double> longest;
  for (std::string_view quotas = response.Header("ratelimit");
       !quotas.empty();) {
    std::optional<int64_t> remaining;
    std::optional<int64_t> reset;
    for (std::string_view quota = TakeUntil(quotas, ','); !quota.empty();) {
      std::string_view value = TakeUntil(quota, ';');
      const std::string_view name = TrimSpace(TakeUntil(value, '='));
      if (name == "r") remaining = ParseDigits(TrimSpace(value));
      if (name == "t") reset = ParseDigits(TrimSpace(value));
    }
    if (remaining != 0 || !reset) continue;
    longest = std::max(longest.value_or(0), static_cast<double>(*reset));
  }
  return longest;
}

}  // namespace pipeline::internal
