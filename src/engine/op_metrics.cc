#include "src/engine/op_metrics.h"

#include <algorithm>
#include <numeric>

#include "src/base/wording.h"
#include "src/engine/transform_op.h"

namespace pipeline::internal {
namespace {

OpKind KindOfOp(const Op& op) {
  if (op.traits().stats.callback_threads > 0) return OpKind::kCallback;
  if (!op.inputs().empty()) return OpKind::kStage;
  return !op.traits().source.is_queue ? OpKind::kSource : OpKind::kQueue;
}

OpStats IdentityOf(const Op& op) {
  const OpInfo& info = op.info();
  OpStats stats = {
      .name = Printable(info.name),
      .kind = KindOfOp(op),
      .location = {Printable(info.location.file), info.location.line,
                   Printable(info.location.function)},
      .concurrency = op.traits().stats.callback_threads};
  for (const std::string& input : info.inputs)
    stats.inputs.push_back(Printable(input));
  if (op.inputs().empty() && op.DataName() != info.label())
    stats.data = Printable(op.DataName());
  return stats;
}

}  // namespace

std::shared_ptr<Profile> MakeProfile(const Op& last, bool trace) {
  auto profile = std::make_shared<Profile>(trace);
  for (const Op* op : last.Lineage()) {
    profile->Add(op, IdentityOf(*op)).fusable =
        TransformOp::IfFusable(*op) != nullptr;
  }
  return profile;
}

OpMeter* MeterOf(const Op& op) {
  const CpuTimeTracker* tracker = CpuTimeTracker::Current();
  return tracker != nullptr ? &tracker->profile().Of(&op) : nullptr;
}

void CountRows(const Block& block, OpMeter& meter) {
  meter.records.Add(std::ssize(block.addresses) - std::ssize(block.faults));
  size_t total = 0;
  for (const Column& column : block.columns) total += column.value_bytes();
  meter.bytes.Add(static_cast<int64_t>(total));
}

bool HasMix(const Op& last) {
  return last.FindInLineage([](const OpTraits& op) {
    return !op.stats.mix_inputs.empty();
  }) != nullptr;
}

void ReportMixes(const Op& last, const std::vector<MixTally>& tallies,
                 LoaderStats& stats) {
  for (const Op* op : last.Lineage()) {
    std::vector<MixInputStats> inputs = op->traits().stats.mix_inputs;
    if (inputs.empty()) continue;
    for (const MixTally& tally : tallies) {
      if (tally.op != op) continue;
      const std::vector<int64_t>& counts =
          tally.lengths.empty() ? tally.rows : tally.lengths;
      const int64_t total =
          std::max<int64_t>(std::reduce(counts.begin(), counts.end()), 1);
      for (size_t i = 0; i < inputs.size(); ++i) {
        inputs[i].records = tally.rows[i];
        inputs[i].length = tally.lengths.empty() ? 0 : tally.lengths[i];
        inputs[i].share =
            static_cast<double>(counts[i]) / static_cast<double>(total);
        inputs[i].repeats = std::max<int64_t>(tally.trips[i] - 1, 0);
      }
    }
    for (OpStats& each : stats.ops) {
      if (each.name == op->info().name) each.mixed = inputs;
    }
  }
}

}  // namespace pipeline::internal
