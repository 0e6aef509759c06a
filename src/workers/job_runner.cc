// What a worker does with a job.

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "pipeline/internal/workers.h"
#include "src/base/fail.h"
#include "src/engine/op_metrics.h"
#include "src/engine/transform_op.h"
#include "src/workers/job.h"
#include "src/workers/plan.h"

namespace pipeline::internal {
namespace {

// The exception that the block ends in, if that is no Error.
std::exception_ptr ForeignError(const Block& block) {
  if (block.faults.empty()) return nullptr;
  try {
    std::rethrow_exception(block.faults.back().error);
  } catch (const Error&) {
    return nullptr;
  } catch (...) {
    return block.faults.back().error;
  }
}

}  // namespace

class JobRunner::Impl {
 public:
  Impl(const std::vector<Dataset>& chains, std::string setup_error,
       PackError pack_error)
      : datasets_(chains),
        setup_error_(std::move(setup_error)),
        pack_error_(std::move(pack_error)) {
    for (const Dataset& chain : chains) {
      lineages_.push_back(OpOf(chain)->Lineage());
      for (const Op* op : lineages_.back()) {
        resources_.profile->Add(op, {}).fusable =
            TransformOp::IfFusable(*op) != nullptr;
      }
    }
  }

  std::string_view Run(std::string_view message, const Hooks& hooks) {
    const int64_t start = NowNanos();
    const JobRequest request = ReadRequest(
        {const_cast<char*>(message.data()), message.size(), nullptr},
        context_.pool(), [this](size_t chain, int step) -> SchemaPtr& {
          return known_[{chain, step}];
        });
    JobReply reply;
    reply.steps.resize(request.steps.size());
    try {
      if (!setup_error_.empty()) throw std::runtime_error("No chain is built.");
      Apply(request, hooks, reply);
    } catch (const std::exception&) {
      reply.rows = Tombstone(std::current_exception());
    }
    reply.nanos = NowNanos() - start;

    const size_t in_place = context_.pool().CutFrom({});
    MessageWriter out({hooks.reply_area.data(), in_place});
    const auto pack_error = [this](const std::exception_ptr& error) {
      return setup_error_.empty() ? pack_error_(error) : setup_error_;
    };
    WriteReply(reply, pack_error, out);
    char* to = out.size() <= hooks.reply_area.size()
                   ? hooks.reply_area.data()
                   : hooks.allocate(out.size());
    out.CopyTo(to);
    return {to, out.size()};
  }

 private:
  void Apply(const JobRequest& request, const Hooks& hooks, JobReply& reply) {
    // The lineage begins with the op that stands in for the input.
    const std::vector<const Op*>& lineage = lineages_.at(request.chain);
    const size_t count = request.steps.size();
    const std::vector<JobReply::Step> before = Totals(lineage, count);
    std::vector<SchemaPtr> fields(count);
    reply.rows = request.rows;
    for (const Op* op : StepsBetween(*lineage[0], *lineage.at(count))) {
      const auto step = static_cast<uint32_t>(std::ranges::find(lineage, op) -
                                              lineage.begin() - 1);
      const std::exception_ptr earlier = ForeignError(reply.rows);
      if (!earlier) reply.failed_step = step;
      if (step + 1 == count) context_.pool().CutFrom(hooks.reply_area);
      const auto proceed = [&](const Address& row) {
        return !hooks.proceed ||
               hooks.proceed({step, static_cast<uint32_t>(row.record)});
      };
      OpMeter& meter = resources_.profile->Of(op);
      const CpuTimeTracker tracker(*resources_.profile, meter,
                                   CpuTimeTracker::Work::kTask);
      AsPortable(*op)->ApplyTo(
          reply.rows,
          {request.epoch, request.skips_errors, request.steps[step].key,
           request.given, request.steps[step].fields,
           request.sample ? &*request.sample : nullptr, proceed},
          context_);
      if (ForeignError(reply.rows) != earlier) reply.failed_step = step;
      if (!meter.fusable) CountRows(reply.rows, meter);
      if (!reply.rows.columns.empty()) fields[step] = reply.rows.schema;
    }
    reply.steps = Totals(lineage, count);
    for (size_t i = 0; i < count; ++i) {
      JobReply::Step& step = reply.steps[i];
      step = {fields[i], step.records - before[i].records,
              step.bytes - before[i].bytes,
              step.cpu_nanos - before[i].cpu_nanos};
    }
  }

  std::vector<JobReply::Step> Totals(const std::vector<const Op*>& lineage,
                                     size_t count) const {
    std::vector<JobReply::Step> totals;
    for (size_t i = 1; i <= count; ++i) {
      const OpMeter& meter = resources_.profile->Of(lineage.at(i));
      totals.push_back({nullptr, meter.records.get(), meter.bytes.get(),
                        meter.task_cpu.get()});
    }
    return totals;
  }

  // The pool keeps this much for reuse, which is twice the largest job.
  static constexpr int64_t kMemory = int64_t{64} << 20;

  std::vector<Dataset> datasets_;
  std::vector<std::vector<const Op*>> lineages_;
  std::string setup_error_;
  PackError pack_error_;
  LoaderResources resources_ = {ThreadExecutor(1), Budget(kMemory),
                                std::make_shared<Profile>(false), std::nullopt};
  Context context_{resources_};
  std::map<std::pair<size_t, int>, SchemaPtr> known_;  // See ReadRequest().
};

JobRunner::JobRunner(const std::vector<Dataset>& chains,
                     std::string setup_error, PackError pack_error)
    : impl_(std::make_unique<Impl>(chains, std::move(setup_error),
                                   std::move(pack_error))) {}

JobRunner::~JobRunner() = default;

std::string_view JobRunner::Run(std::string_view request, const Hooks& hooks) {
  return impl_->Run(request, hooks);
}

}  // namespace pipeline::internal
