#include "src/metrics/trace_log.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <new>

namespace pipeline::internal {
namespace {

constexpr int kBinBits = 5;
constexpr size_t kBinsPerDoubling = size_t{1} << kBinBits;

}  // namespace

void LengthHistogram::Add(int64_t length) {
  const auto value = static_cast<uint64_t>(length);
  const int shift =
      std::max(static_cast<int>(std::bit_width(value)) - kBinBits - 1, 0);
  const size_t bin = shift * kBinsPerDoubling + (value >> shift);
  if (bin >= bins_.size()) bins_.resize(bin + 1);
  ++bins_[bin];
  ++count_;
  min_ = std::min(min_, length);
  max_ = std::max(max_, length);
  sum_ += static_cast<double>(length);
}

int64_t LengthHistogram::MinOf(size_t bin) {
  const size_t shift = std::max<size_t>(bin / kBinsPerDoubling, 1) - 1;
  return static_cast<int64_t>((bin - shift * kBinsPerDoubling) << shift);
}

void TraceLog::Add(TraceEvent event) {
  constexpr size_t kMaxEvents = 200'000;
  thread_local const int32_t kThread = gettid();
  event.thread = kThread;
  const std::lock_guard lock(mutex_);
  if (trace_.events.size() == kMaxEvents) {
    trace_.events.pop_front();
    ++trace_.dropped;
  }
  try {
    trace_.events.push_back(event);
  } catch (const std::bad_alloc&) {
    ++trace_.dropped;  // The caller is a destructor.
  }
}

void TraceLog::AddLengths(int32_t op, const std::string& field,
                          std::span<const int64_t> lengths, size_t stride) {
  constexpr size_t kMaxFields = 64;
  const std::pair key(op, field);
  const std::lock_guard lock(mutex_);
  if (trace_.lengths.size() == kMaxFields && !trace_.lengths.contains(key))
    return;
  LengthHistogram& histogram = trace_.lengths[key];
  for (size_t i = 0; i < lengths.size(); i += stride) histogram.Add(lengths[i]);
}

Trace TraceLog::Copy() const {
  const std::lock_guard lock(mutex_);
  return trace_;
}

}  // namespace pipeline::internal
