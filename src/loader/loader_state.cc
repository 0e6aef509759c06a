// Saving, restoring and moving a Loader's position.

#include <utility>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/loader/loader_impl.h"
#include "src/loader/mix_changes.h"

namespace pipeline {
namespace internal {

void CheckEpoch(int64_t epoch) {
  if (epoch < 0 || epoch > INT64_MAX / 2)
    FailArgument("There is no epoch {}.", epoch);
}

void LoaderImpl::MoveTo(LoaderState state) {
  // These come first, since nothing after them can fail.
  MarkQueuesDelivered();
  std::vector<MixTally> mixed = MixTallies();
  position = state.position.has_nothing()
                 ? Position()
                 : Position::Of(std::move(state.position));
  earlier_tallies = std::move(mixed);
  if (pass) pass->Stop();  // Other threads may be waiting on it.
  pass = nullptr;
  even_pass = nullptr;
  block = nullptr;
  epoch = state.epoch;
  round = state.round;
  step = state.step;
}

void LoaderImpl::Restore(const std::vector<LoaderState>& states) {
  const ShardSpec shard = codec.shard();
  LoaderState state =
      states[0].shard.world == shard.world
          ? states[states.size() > 1 ? shard.rank : 0]
          : AssignStreams(*op, steps.has_value(), states, shard);
  if (!steps) state.epoch = state.round;  // Some ranks may have been ahead.
  const Lock lock = Acquire();
  PassOptions options = OptionsFor(state.round);
  options.resume.history = JoinHistories(states);
  {
    Context trial(resources);
    const Input refuses_damage_now(*root, {trial, state.position, options});
  }
  MoveTo(std::move(state));
  if (history || options.resume.history) counts.clear();  // Orders may differ.
  history = options.resume.history;
  earlier_tallies.clear();
  phase = Phase::kAboutToStart;
  may_rerun = true;
}

// A program that makes a new Loader in each epoch gets one order every time.
// Repeating a run on purpose looks the same, so this is only a warning.
void LoaderImpl::CheckRerun() {
  if (std::exchange(may_rerun, true) || reads_queue) return;
  const Op* random = op->FindInLineage(
      [](const OpTraits& each) { return each.order.reorders; });
  if (random == nullptr) return;
  uint64_t hash = Hash({static_cast<uint64_t>(sharding.rank),
                        static_cast<uint64_t>(sharding.world)});
  for (const std::string& line : codec.pipeline()) hash = HashBytes(line, hash);
  if (!random->NoteRerun(hash)) return;
  resources.warnings.Add(
      "rerun",
      fmt::format(
          "This pass repeats the order of {} that the one before had, since "
          "a new Loader, like a loop over a Dataset, starts at epoch 0. Make "
          "one Loader and loop over it in each epoch, or call set_epoch().",
          random->info().label()));
}

}  // namespace internal

int64_t Loader::epoch() const {
  const Impl::Lock lock = impl_->Acquire();
  return impl_->epoch;
}

void Loader::SetEpoch(int64_t epoch) {
  internal::CheckEpoch(epoch);
  const Impl::Lock lock = impl_->Acquire();
  if (impl_->steps && impl_->phase == Impl::Phase::kUnderWay &&
      epoch == impl_->epoch + 1)
    impl_->EndPass();
  if (impl_->phase == Impl::Phase::kUnderWay || epoch != impl_->epoch) {
    impl_->MoveTo({.epoch = epoch, .round = epoch});
  }
  impl_->phase = Impl::Phase::kAboutToStart;
  impl_->may_rerun = true;
}

std::string Loader::SaveState() const {
  const Impl::Lock lock = impl_->Acquire();
  return impl_->codec.Encode({impl_->epoch, impl_->round, impl_->step,
                              impl_->position.Save(), impl_->history});
}

std::vector<std::string> Loader::GatherStates() const {
  if (impl_->codec.shard().world == 1) return {SaveState()};
  if (!impl_->all_reduce)
    internal::FailArgument("Gathering the states needs all_reduce.");
  return internal::GatherTexts(SaveState(), impl_->codec.shard(),
                               impl_->all_reduce);
}

void Loader::RestoreState(std::string_view state, const Allow& allow) {
  impl_->Restore({impl_->codec.Decode(state, allow)});
}

void Loader::RestoreStates(const std::vector<std::string>& states,
                           const Allow& allow) {
  impl_->Restore(impl_->codec.DecodeAll(states, allow));
}

Loader Loader::Preview() const {
  const Impl::Lock lock = impl_->Acquire();
  if (impl_->pass && impl_->reads_queue) {
    internal::Fail(Code::kFailedPrecondition,
                   "The pass under way has read ahead in a queue, so the "
                   "next element cannot be read again. Peek before a pass.");
  }
  auto preview = std::make_unique<Impl>(
      impl_->op, LoaderOptions{.steps = impl_->steps,
                               .executor = impl_->resources.executor,
                               .on_warning = [](const std::string&) {},
                               .device = impl_->device});
  preview->MoveTo({impl_->epoch, impl_->round, 0, impl_->position.Save()});
  preview->history = impl_->history;
  preview->resources.placement = impl_->resources.placement;
  preview->is_preview = true;
  return Loader(preview.release());
}

std::optional<Element> Loader::Peek() const { return Preview().Next(); }

}  // namespace pipeline
