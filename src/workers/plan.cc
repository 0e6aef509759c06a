#include "src/workers/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include "src/base/fail.h"
#include "src/workers/chain_input.h"
#include "src/workers/worker_stage.h"

namespace pipeline::internal {
namespace {

constexpr int kRemote = 0;  // As Chain::processes.

// The same Dataset always gets the same plan.
class ChainPlan {
 public:
  struct Planned {
    int processes;
    size_t index;  // Among the chains of those processes.
    const Op* input;
    const Op* last;
  };

  ChainPlan(const Op& last, bool remote) : remote_(remote) { Visit(last); }

  const std::vector<Planned>& chains() const { return chains_; }
  // The chain that the op ends, or that can be ended early at it. Or null.
  const Planned* ChainOf(const Op& op) const {
    const auto found = by_op_.find(&op);
    return found == by_op_.end() ? nullptr : &chains_[found->second];
  }
  const std::vector<std::string>& left_behind() const { return left_behind_; }

 private:
  // Whether a worker can make the op again, and apply it.
  static bool CanMove(const Op& op) {
    return AsPortable(op) != nullptr && op.call() &&
           AsPortable(op)->portability().obstacle == nullptr;
  }
  // Whether a job may hold any rows, and has at most one result for each.
  static bool CanJoin(const Op& op) {
    return CanMove(op) && op.traits().rows != RowMapping::kOneToMany &&
           AsPortable(op)->portability().group_size == 1;
  }

  // The workers that the op asks for, if any.
  std::optional<int> WorkersOf(const Op& op) const {
    if (!CanMove(op)) return std::nullopt;
    const OpTraits::Workers& traits = op.traits().workers;
    if (remote_ && !traits.too_large_to_send &&
        AsPortable(op)->portability().worth_sending)
      return kRemote;
    if (traits.processes > 0) return traits.processes;
    return std::nullopt;
  }

  // The first op of the chain that ends at `last`. Remote workers also take the
  // cheap ops between costly ones, which spares the rows a journey.
  const Op& FirstOfChain(const Op& last, int workers) const {
    const Op* first = &last;
    for (const Op* op = first;
         CanJoin(*op) && !AsPortable(*op)->portability().infers;) {
      op = &AsPortable(*op)->feeder();
      const std::optional<int> wanted = WorkersOf(*op);
      if (!CanJoin(*op) || wanted.value_or(kRemote) != workers) break;
      if (wanted) first = op;
    }
    return *first;
  }

  void Visit(const Op& op) {
    if (!visited_.insert(&op).second) return;
    const std::optional<int> workers = WorkersOf(op);
    if (!workers) {
      if (remote_) NoteIfCostly(op);
      for (const OpPtr& input : op.inputs()) Visit(*input);
      return;
    }
    const Op& input = AsPortable(FirstOfChain(op, *workers))->feeder();
    for (const Op* step : StepsBetween(input, op)) {
      if (!WorkersOf(*step)) continue;
      visited_.insert(step);
      by_op_.emplace(step, chains_.size());
    }
    chains_.push_back({*workers, counts_[*workers]++, &input, &op});
    Visit(input);
  }

  void NoteIfCostly(const Op& op) {
    const PortableOp* portable = AsPortable(op);
    const char* reason = nullptr;
    if (op.inputs().empty() && op.traits().stats.callback_threads > 0) {
      reason =
          "an iterator cannot be divided. Use from_sequence, or let it give "
          "only what names each record, and do the work in a map.";
    } else if (portable == nullptr || !op.call() ||
               !portable->portability().worth_sending) {
      return;
    } else if (!op.traits().workers.too_large_to_send) {
      reason = portable->portability().obstacle;
    } else if (portable->portability().is_callback) {
      reason =
          "it follows normalize, and images travel only as uint8. Put it "
          "before normalize, or give it processes=.";
    }
    if (reason == nullptr) return;
    const Location& at = op.info().location;
    left_behind_.push_back(
        fmt::format("The {} at {}:{} runs at the trainer, since {}",
                    op.info().label(), at.file, at.line, reason));
  }

  bool remote_;
  std::vector<Planned> chains_;
  std::map<int, size_t> counts_;
  std::map<const Op*, size_t> by_op_;
  std::set<const Op*> visited_;
  std::vector<std::string> left_behind_;
};

class WorkerPlacement final : public Placement {
 public:
  WorkerPlacement(const Op& last,
                  std::map<int, std::shared_ptr<Workers>> workers,
                  UnpackError unpack_error)
      : plan_(last, workers.contains(kRemote)),
        workers_(std::move(workers)),
        unpack_error_(std::move(unpack_error)),
        largest_jobs_(plan_.chains().size()) {}

  bool Has(const Op& op) const override { return plan_.ChainOf(op) != nullptr; }

  std::unique_ptr<Stage> Open(const Op& op,
                              const OpenArgs& args) const override {
    const ChainPlan::Planned& chain = *plan_.ChainOf(op);
    return OpenOnWorkers(
        {chain.index, *chain.input, op, *workers_.at(chain.processes),
         unpack_error_, largest_jobs_[&chain - plan_.chains().data()]},
        args);
  }

  void Describe(Profile& profile) const {
    for (const ChainPlan::Planned& chain : plan_.chains()) {
      const int count = workers_.at(chain.processes)->limits().count;
      for (const Op* op = chain.last; op != chain.input; op = &op->input())
        profile.Of(op).identity.workers = count;
    }
  }

 private:
  ChainPlan plan_;
  std::map<int, std::shared_ptr<Workers>> workers_;
  UnpackError unpack_error_;
  mutable std::vector<std::atomic<size_t>> largest_jobs_;  // By chain.
};

}  // namespace

std::vector<const Op*> StepsBetween(const Op& input, const Op& last) {
  std::vector<const Op*> steps;
  for (const Op* op = &last; op != &input; op = &AsPortable(*op)->feeder())
    steps.push_back(op);
  std::ranges::reverse(steps);
  return steps;
}

Chains ChainsOf(const Dataset& dataset, bool remote) {
  const ChainPlan plan(*OpOf(dataset), remote);
  Chains all = {{}, plan.left_behind()};
  for (const ChainPlan::Planned& planned : plan.chains()) {
    Chain chain = {planned.processes, DescribeChainInput(*planned.input), {}};
    for (const Op* op = planned.last; op != planned.input; op = &op->input())
      chain.calls.push_back(op->call().get());
    std::ranges::reverse(chain.calls);
    all.chains.push_back(std::move(chain));
  }
  return all;
}

std::shared_ptr<const Placement> PlaceOnWorkers(
    const Op& last, std::map<int, std::shared_ptr<Workers>> workers,
    UnpackError unpack_error, Profile& profile) {
  auto placement = std::make_shared<const WorkerPlacement>(
      last, std::move(workers), std::move(unpack_error));
  placement->Describe(profile);
  return placement;
}

}  // namespace pipeline::internal
