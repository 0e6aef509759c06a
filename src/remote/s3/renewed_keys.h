// S3 keys that a function gives, and gives again before they expire.

#ifndef PIPELINE_REMOTE_S3_RENEWED_KEYS_H_
#define PIPELINE_REMOTE_S3_RENEWED_KEYS_H_

#include <chrono>
#include <functional>
#include <optional>
#include <utility>

#include "pipeline/stores.h"
#include "src/remote/s3/sigv4.h"

namespace pipeline::internal {

// It has no thread: the request that finds the keys due renews them, while the
// others go on with the old ones. Thread-safe.
class RenewedKeys {
 public:
  explicit RenewedKeys(std::function<S3Keys()> source)
      : source_(std::move(source)) {}

  // Throws what the source throws, unless the old keys are still good.
  AwsKeys Get();
  // Has the next Get() renew them, unless they have been replaced since.
  void Refused(const AwsKeys& keys);
  // False if the source has asked for anonymous access.
  bool HasKeys() const;

 private:
  // The wall clock, since keys also age while the machine sleeps.
  using Clock = std::chrono::system_clock;

  struct Lease {
    AwsKeys keys;
    Clock::time_point due;  // For renewal.
    Clock::time_point expires;
  };

  // Nothing if there are no keys, or it is this caller's turn to renew them.
  std::optional<AwsKeys> TakeUnlessDue();
  std::optional<AwsKeys> Unexpired() const;
  AwsKeys Renew();
  // A refusal may have been about one object, and not about the keys.
  void FallBackToRefused();

  const std::function<S3Keys()> source_;
  // Under ProcessMutex(), since a forked child goes on using them.
  std::optional<Lease> lease_;
  std::optional<Lease> refused_;  // Until it is replaced.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_S3_RENEWED_KEYS_H_
