#include "src/metrics/profile.h"

#include <algorithm>
#include <utility>

#include "src/base/wording.h"

namespace pipeline::internal {
namespace {

std::optional<double> ShareIfAny(int64_t part, int64_t whole) {
  if (whole <= 0) return std::nullopt;
  return Fraction(static_cast<double>(part), static_cast<double>(whole));
}

OpStats ReadMeter(const OpMeter& meter) {
  OpStats op = meter.identity;
  op.records = meter.records.get();
  op.bytes = meter.bytes.get();
  op.tasks = meter.tasks.get();
  op.driver_seconds = ToSeconds(meter.driver_cpu.get());
  op.cpu_seconds = op.driver_seconds + ToSeconds(meter.task_cpu.get());
  op.worker_seconds = ToSeconds(meter.worker_cpu.get());
  op.lock_seconds = ToSeconds(meter.lock.get());
  op.blocked_seconds =
      std::max(ToSeconds(meter.blocked.get()) - op.lock_seconds, 0.0);
  if (meter.has_stage) op.awaited_seconds = ToSeconds(meter.awaited.get());
  op.buffer_fill = ShareIfAny(meter.ready_slots.get(), meter.slots.get());
  op.padding_share = ShareIfAny(meter.padding.get(), meter.values.get());
  if (const OpMeter* other = meter.done_by) op.done_by = other->identity.name;
  return op;
}

}  // namespace

OpMeter& Profile::Add(const void* op, OpStats identity) {
  OpMeter*& meter = by_op_[op];
  if (meter != nullptr) return *meter;
  meter = &meters_.emplace_back();
  meter->index = static_cast<int32_t>(meters_.size() - 1);
  meter->identity = std::move(identity);
  return *meter;
}

OpMeter& Profile::Of(const void* op) {
  const auto found = by_op_.find(op);
  return found == by_op_.end() ? overhead_ : *found->second;
}

void Profile::Report(LoaderStats& stats) const {
  const OpStats rest = ReadMeter(overhead_);
  stats.cpu_seconds = rest.cpu_seconds;
  stats.driver_seconds = rest.driver_seconds;
  int64_t values = 0;
  int64_t padding = 0;
  for (const OpMeter& meter : meters_) {
    const OpStats& op = stats.ops.emplace_back(ReadMeter(meter));
    stats.cpu_seconds += op.cpu_seconds;
    stats.driver_seconds += op.driver_seconds;
    padding += meter.padding.get();
    values += meter.values.get();
  }
  stats.padding_share = ShareIfAny(padding, values);
}

}  // namespace pipeline::internal
