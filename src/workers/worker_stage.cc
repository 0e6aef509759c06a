#include "src/workers/worker_stage.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/workers/job.h"
#include "src/workers/job_stage.h"
#include "src/workers/plan.h"

namespace pipeline::internal {
namespace {

// A record that has killed a worker twice.
struct Culprit {
  JobProgress at;
  std::string loss;  // As in Workers::Answer.
};

class WorkerStage final : public JobStage {
 public:
  WorkerStage(const WorkerChain& chain, const OpenArgs& args)
      : JobStage(SpecOf(chain), args),
        chain_(chain),
        limits_(chain.workers.limits()) {
    for (const Op* op = &chain.last; op != &chain.input; op = &op->input()) {
      ops_.insert(ops_.begin(), op);
      steps_.insert(steps_.begin(),
                    {AsPortable(*op)->PassKey(args), op->schema()});
    }
    ReserveRoom();
  }

 private:
  static Spec SpecOf(const WorkerChain& chain) {
    Spec spec = {chain.last, chain.input,
                 chain.workers.limits().count * Workers::kJobsPerWorker, 0,
                 AsPortable(chain.last)->portability().group_size};
    for (const Op* step : StepsBetween(chain.input, chain.last))
      spec.callbacks += AsPortable(*step)->portability().is_callback ? 1 : 0;
    spec.hasty_jobs = chain.workers.limits().count;
    return spec;
  }

  size_t RecordsPerJob() const override { return records_per_job_; }

  bool KnowsFields() const override { return knows_fields_; }

  Work PlanWork(const Runs& runs) override {
    const PortableOp& first = *AsPortable(*ops_[0]);
    for (size_t i = 0;
         first.portability().infers && !sample_ && i < runs.size(); ++i) {
      const Block rows = Slice(*runs[i].block, runs[i].begin, runs[i].end);
      if (const std::optional<size_t> row = first.FindSample(rows))
        sample_ = Slice(rows, *row, *row + 1);
    }
    return [this, sample = sample_](Job job) {
      JobRequest request = {.chain = chain_.index,
                            .epoch = epoch(),
                            .skips_errors = skips_errors(),
                            .given = job.given,
                            .rows = std::move(job.rows),
                            .sample = sample};
      {
        const std::lock_guard lock(mutex_);
        request.steps = steps_;
      }
      return RunUntilAnswered(std::move(request), job.abandoned);
    };
  }

  // Gives the rows' results, or those before a culprit and then its error.
  Results RunUntilAnswered(JobRequest request,
                           const std::function<bool()>& abandoned) {
    constexpr int kMaxLosses = 20;
    Results results;
    std::optional<Culprit> culprit;
    Address address;  // The culprit's.
    std::set<uint32_t> suspects;
    for (int losses = 1; request.rows.rows() > 0 && !abandoned(); ++losses) {
      const Workers::Answer answer = Send(request, /*alone=*/false);
      if (answer.reply) {
        results = Receive(request, *answer.reply);
        break;
      }
      std::optional<Culprit> found;
      if (answer.progress && !suspects.insert(answer.progress->row).second) {
        found = {*answer.progress, answer.loss};
      } else if (!limits_.tracks_progress && losses % 2 == 0) {
        if (losses == kMaxLosses) {
          Fail(Code::kUnavailable,
               "{} workers in a row were lost with the same records. The "
               "last: {}",
               losses, answer.loss);
        }
        found = FindCulprit(request);
      }
      if (!found) continue;
      culprit = found;
      address = request.rows.addresses[found->at.row];
      request.rows = Slice(request.rows, 0, is_group() ? 0 : found->at.row);
    }
    if (culprit) {
      results.block.AppendTombstone(address,
                                    {.error = ErrorOf(*culprit, address)});
      results.sources.push_back(culprit->at.row);
    }
    return results;
  }

  // For workers that cannot tell: tries each record, or the one group, alone.
  std::optional<Culprit> FindCulprit(const JobRequest& request) {
    const size_t step = is_group() ? request.rows.rows() : 1;
    JobRequest trial = request;
    for (uint32_t row = 0; row < request.rows.rows(); row += step) {
      trial.rows = Slice(request.rows, row, row + step);
      trial.given = row == 0 ? request.given : 0;
      if (Send(trial, /*alone=*/true).reply) continue;
      if (const Workers::Answer again = Send(trial, /*alone=*/true);
          !again.reply)
        return Culprit{{0, row}, StagesAfterFirst() + again.loss};
    }
    return std::nullopt;
  }

  std::string StagesAfterFirst() const {
    if (ops_.size() == 1) return "";
    const OpInfo& last = chain_.last.info();
    return fmt::format("That was in this stage, or one up to the {} at {}:{}. ",
                       last.label(), last.location.file, last.location.line);
  }

  std::exception_ptr ErrorOf(const Culprit& culprit,
                             const Address& address) const {
    const Error error(
        Code::kAborted,
        fmt::format("A worker died twice on {}. {}",
                    is_group() ? "the group that begins with this record"
                               : "this record",
                    culprit.loss));
    return std::make_exception_ptr(
        ops_.at(culprit.at.op)->info().Annotate(error, address));
  }

  Workers::Answer Send(const JobRequest& request, bool alone) {
    MessageWriter out;
    WriteRequest(request, out);
    return chain_.workers.Run(
        {.size = out.size(),
         .write = [&](char* to) { out.CopyTo(to); },
         .expected_reply_size = reply_bytes_per_row_ * request.rows.rows(),
         .alone = alone},
        context().stop_token());
  }

  Results Receive(const JobRequest& request, const Message& message) {
    const auto unpack = [&](std::string_view packed, size_t step,
                            const Address& address) {
      const OpInfo& op = ops_.at(step)->info();
      std::string where = fmt::format("the {} at {}:{}", op.label(),
                                      op.location.file, op.location.line);
      if (address.origin != nullptr) {
        where += is_group() ? ", for the group that begins at " : ", for ";
        where += RecordText(address.origin->PlaceOf(address));
      }
      return chain_.unpack_error(packed, where);
    };
    Buffer bytes = {const_cast<char*>(message.bytes.data()),
                    message.bytes.size(), message.owner};
    if (!message.lasts) {
      bytes = AllocateBuffer(message.bytes.size(), &context().pool());
      bytes.capacity = message.bytes.copy(bytes.data, message.bytes.size());
    }
    JobReply reply = ReadReply(bytes, request, context().pool(), unpack);
    Learn(request, reply, message.bytes.size());
    return {std::move(reply.rows), std::move(reply.sources)};
  }

  // Notes the fields, the statistics, and how large the next jobs should be.
  void Learn(const JobRequest& request, const JobReply& reply,
             size_t reply_bytes) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < ops_.size(); ++i) {
      const JobReply::Step& step = reply.steps[i];
      if (!steps_[i].fields) steps_[i].fields = step.fields;
      OpMeter& meter = context().profile().Of(ops_[i]);
      meter.worker_cpu.Add(step.cpu_nanos);
      // The next stage counts the rows of an op that has a stage of its own.
      if (i + 1 == ops_.size() && !meter.fusable) continue;
      meter.records.Add(step.records);
      meter.bytes.Add(step.bytes);
    }
    knows_fields_ = knows_fields_ || HasAllFields();

    const size_t rows = request.rows.rows();
    // At most a quarter of the budget is on its way, to the workers or back.
    const size_t jobs = size_t{Workers::kJobsPerWorker} * limits_.count;
    const size_t max_bytes =
        std::min(limits_.job_bytes, budget().limit() / 4 / jobs);
    const size_t bytes = reply_bytes + request.rows.bytes();
    reply_bytes_per_row_ = reply_bytes / rows;
    // A few records may be unlike the rest, so jobs grow in steps.
    chain_.largest_job = std::max(chain_.largest_job.load(), rows);
    records_per_job_ = std::clamp<size_t>(
        std::min<size_t>(rows * limits_.job_time.count() / (reply.nanos + 1),
                         rows * max_bytes / bytes),
        1, std::min(8 * chain_.largest_job, limits_.job_records));
  }

  bool HasAllFields() const {
    return std::ranges::all_of(
        StepsBetween(chain_.input, chain_.last), [this](const Op* op) {
          return steps_[std::ranges::find(ops_, op) - ops_.begin()].fields !=
                 nullptr;
        });
  }

  bool is_group() const {
    return AsPortable(chain_.last)->portability().group_size > 1;
  }

  const WorkerChain chain_;
  const Workers::Limits limits_;
  std::vector<const Op*> ops_;   // All of the chain's.
  std::optional<Block> sample_;  // The driver's. See PortableOp::FindSample().

  std::mutex mutex_;
  std::vector<JobRequest::Step> steps_;  // One for each op.
  std::atomic<bool> knows_fields_ = false;
  std::atomic<size_t> records_per_job_ = 1;
  std::atomic<size_t> reply_bytes_per_row_ = 0;
};

}  // namespace

std::unique_ptr<Stage> OpenOnWorkers(const WorkerChain& chain,
                                     const OpenArgs& args) {
  return std::make_unique<WorkerStage>(chain, args);
}

}  // namespace pipeline::internal
