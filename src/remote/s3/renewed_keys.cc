#include "src/remote/s3/renewed_keys.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "src/base/system/process.h"
#include "src/io/io_threads.h"
#include "src/remote/s3/aws_settings.h"
#include "src/remote/shared_work.h"

namespace pipeline::internal {

std::optional<AwsKeys> RenewedKeys::TakeUnlessDue() {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(ProcessMutex());
  if (!lease_) return std::nullopt;
  if (now < lease_->due) return lease_->keys;
  // If this renewal fails, the next comes after half of the time that is left.
  if (now < lease_->expires) lease_->due = now + (lease_->expires - now) / 2;
  return std::nullopt;
}

std::optional<AwsKeys> RenewedKeys::Unexpired() const {
  const std::lock_guard lock(ProcessMutex());
  if (!lease_ || Clock::now() >= lease_->expires) return std::nullopt;
  return lease_->keys;
}

AwsKeys RenewedKeys::Renew() {
  constexpr Clock::duration kMargin = std::chrono::minutes(5);
  const S3Keys given = source_();
  const Clock::time_point now = Clock::now();
  Lease lease = {CheckKeys({given.access_key_id, given.secret_access_key,
                            given.session_token},
                           "The source of S3 keys"),
                 {},
                 given.expires.value_or(Clock::time_point::max())};
  // This machine's clock may be ahead, so the server judges such keys.
  if (lease.expires <= now) lease.expires = now + std::chrono::seconds(2);
  lease.due = lease.expires - std::min(kMargin, (lease.expires - now) / 2);
  const std::lock_guard lock(ProcessMutex());
  lease_ = lease;
  refused_.reset();
  return lease.keys;
}

void RenewedKeys::FallBackToRefused() {
  const std::lock_guard lock(ProcessMutex());
  if (!lease_) lease_ = std::exchange(refused_, std::nullopt);
}

AwsKeys RenewedKeys::Get() {
  std::optional<AwsKeys> keys = TakeUnlessDue();
  const bool early = !keys && Unexpired();
  while (!keys) {
    const uint64_t abandoned = AbandonedWaits();
    try {
      DoOrAwait(fmt::format("keys {}", fmt::ptr(this)), {}, [&] {
        // Another thread may just have renewed them.
        if (!early) keys = Unexpired();
        if (!keys) keys = Renew();
      });
    } catch (...) {
      FallBackToRefused();
      keys = Unexpired();
      if (!keys || AbandonedWaits() != abandoned) throw;
    }
    if (!keys) keys = Unexpired();
  }
  return *keys;
}

bool RenewedKeys::HasKeys() const {
  const std::lock_guard lock(ProcessMutex());
  return !lease_ || !lease_->keys.id.empty();
}

void RenewedKeys::Refused(const AwsKeys& keys) {
  const std::lock_guard lock(ProcessMutex());
  if (lease_ && lease_->keys == keys)
    refused_ = std::exchange(lease_, std::nullopt);
}

}  // namespace pipeline::internal
