#include "src/loader/agreement.h"

#include <algorithm>
#include <random>
#include <utility>

#include "src/base/fail.h"
#include "src/base/random.h"

namespace pipeline::internal {
namespace {

// Values must fit in 32 bits, for JAX. This one also means "no rank set it".
constexpr int64_t kMaxReduced = INT32_MAX;
// The last hash covers all further ops too.
constexpr size_t kOpsCompared = 12;

// Each is sent along with its negative, so the maxima give its min and its max.
enum Quantity : uint8_t {
  kOne,  // Detects an all-reduce that adds.
  kPolicy,
  kWorldSize,
  kOwnRank,
  kPassEpoch,
  kPassStep,
  kReadyWithMore,
  kReadyWithEnd,
  kReadyWithFault,
  kFaultyRank,
  kFirstOpHash,
};

class Ranges {
 public:
  explicit Ranges(std::span<const int64_t> values) : values_(values) {}

  static void Set(std::span<int64_t> values, size_t quantity, uint64_t value) {
    values[2 * quantity] = static_cast<int64_t>(value % kMaxReduced);
    values[2 * quantity + 1] = -values[2 * quantity];
  }

  int64_t max(size_t quantity) const { return values_[2 * quantity]; }
  int64_t min(size_t quantity) const { return -values_[2 * quantity + 1]; }
  bool has(size_t quantity) const { return min(quantity) != kMaxReduced; }
  bool differs(size_t quantity) const { return min(quantity) != max(quantity); }

 private:
  std::span<const int64_t> values_;
};

void CheckMaxima(std::span<const int64_t> own,
                 std::span<const int64_t> maxima) {
  if (maxima[0] != 1 ||
      !std::equal(own.begin(), own.end(), maxima.begin(), std::less_equal())) {
    FailArgument(
        "all_reduce must give the maximum of each value over all ranks, and "
        "not their sum, mean or minimum.");
  }
}

}  // namespace

Agreement::Agreement(Even even, const Sharding& sharding,
                     std::vector<std::string> pipeline)
    : even_(even),
      unsharded_(sharding.unsharded),
      nonce_(unsharded_.empty() ? 0 : std::random_device()()) {
  // Ranks that divide the data themselves are meant to have different files.
  if (sharding.world == 1) return;
  shard_ = {sharding.rank, sharding.world};
  pipeline_ = std::move(pipeline);
}

std::vector<int64_t> Agreement::Encode(const RankReport& report) const {
  std::vector<int64_t> values(2 * (kFirstOpHash + kOpsCompared), -kMaxReduced);
  Ranges::Set(values, kOne, 1);
  Ranges::Set(values, kPolicy, static_cast<uint64_t>(even_));
  Ranges::Set(values, kWorldSize, shard_ ? shard_->world : 0);
  Ranges::Set(values, kOwnRank, shard_ ? shard_->rank : nonce_);
  Ranges::Set(values, kPassEpoch, report.epoch);
  Ranges::Set(values, kPassStep, report.step);
  Ranges::Set(values, kReadyWithMore + static_cast<size_t>(report.status),
              report.ready);
  if (report.status == DataStatus::kFault && shard_) {
    Ranges::Set(values, kFaultyRank, shard_->rank);
  }
  std::vector<uint64_t> hashes(kOpsCompared);
  for (size_t i = 0; i < pipeline_.size(); ++i) {
    uint64_t& hash = hashes[std::min(i, kOpsCompared - 1)];
    hash = HashBytes(pipeline_[i], hash);
  }
  for (size_t i = 0; i < kOpsCompared; ++i) {
    Ranges::Set(values, kFirstOpHash + i, hashes[i]);
  }
  return values;
}

void Agreement::CheckRanksAgree(std::span<const int64_t> own,
                                std::span<const int64_t> maxima) const {
  constexpr Code kCode = Code::kFailedPrecondition;
  const Ranges here(own);
  const Ranges all(maxima);
  if (all.differs(kPolicy)) {
    Fail(kCode, "The ranks disagree: some stop evenly, and others pad.");
  }
  if (all.differs(kWorldSize)) {
    Fail(kCode,
         "The ranks disagree on their number: some {}, and others shard {} "
         "ways.",
         all.min(kWorldSize) == 0
             ? "do not shard"
             : fmt::format("shard {} ways", all.min(kWorldSize)),
         all.max(kWorldSize));
  }
  if (!unsharded_.empty() && all.differs(kOwnRank)) {
    Fail(kCode,
         "There are several ranks, but {} has no shard, so all would get the "
         "same records. Give it shard(), or shard(0, 1) if you divide or "
         "replicate it yourself.",
         unsharded_);
  }
  if (shard_ &&
      (all.min(kOwnRank) > 0 || all.max(kOwnRank) < shard_->world - 1)) {
    Fail(kCode,
         "The data is sharded {} ways, but the processes have only ranks {} to "
         "{}, so records would be lost. Give shard() each one's global rank, "
         "not its local one.",
         shard_->world, all.min(kOwnRank), all.max(kOwnRank));
  }
  for (size_t i = 0; i < kOpsCompared; ++i) {
    if (!all.differs(kFirstOpHash + i)) continue;
    Fail(kCode,
         "The ranks disagree on the pipeline's step {}{}, which here is {}. "
         "All must have the same files, stages and seeds.",
         i + 1, i + 1 == kOpsCompared ? " or a later one" : "",
         i < pipeline_.size() ? Quote(pipeline_[i]) : "absent");
  }
  if (all.differs(kPassEpoch)) {
    Fail(kCode,
         "The ranks disagree on the epoch: they are in epochs {} to {}, and "
         "this one in {}. All must make the same passes, and load their states "
         "from the same checkpoint.",
         all.min(kPassEpoch), all.max(kPassEpoch), here.max(kPassEpoch));
  }
  if (all.differs(kPassStep)) {
    Fail(kCode,
         "The ranks disagree on the step: they are at steps {} to {}. All must "
         "start and leave each pass together.",
         all.min(kPassStep), all.max(kPassStep));
  }
}

StepDecision Agreement::Decide(std::span<const int64_t> own,
                               std::span<const int64_t> maxima) const {
  try {
    CheckMaxima(own, maxima);
    CheckRanksAgree(own, maxima);
  } catch (const Error&) {
    return {0, DataStatus::kFault, std::current_exception()};
  }
  const Ranges all(maxima);
  const int64_t more = all.min(kReadyWithMore);
  const int64_t fault = all.min(kReadyWithFault);
  int64_t end = kMaxReduced;
  if (even_ == Even::kStop) {
    end = all.min(kReadyWithEnd);
  } else if (!all.has(kReadyWithMore) && !all.has(kReadyWithFault)) {
    end = all.max(kReadyWithEnd);
  }
  if (more < std::min(fault, end)) return {more, DataStatus::kMore};
  // A fault right after the last step may or may not have been seen by now.
  if (end <= fault) return {end, DataStatus::kEnd};
  const std::string who =
      shard_ ? fmt::format("rank {}", all.min(kFaultyRank)) : "another rank";
  return {fault, DataStatus::kFault,
          std::make_exception_ptr(Error(
              Code::kAborted,
              fmt::format("The pipeline of {} has failed, so no rank can go "
                          "on. Its own error says why.",
                          who)))};
}

std::vector<std::string> GatherTexts(const std::string& text, ShardSpec shard,
                                     const AllReduce& all_reduce) {
  constexpr size_t kBytesPerValue = 3;
  const auto world = static_cast<size_t>(shard.world);
  const auto reduce = [&](const std::vector<int64_t>& own) {
    std::vector<int64_t> maxima = own;
    all_reduce(maxima);
    CheckMaxima(own, maxima);
    return maxima;
  };
  const std::vector<int64_t> sizes =
      reduce({1, std::ssize(text), shard.world, -shard.world});
  if (sizes[2] != -sizes[3]) {
    Fail(Code::kFailedPrecondition,
         "The ranks disagree on their number: some shard {} ways, and others "
         "{}.",
         -sizes[3], sizes[2]);
  }

  // Each rank fills its own row, and leaves zeros in the others.
  const size_t width = static_cast<size_t>(sizes[1]) / kBytesPerValue + 1;
  std::vector<int64_t> rows(1 + world * width);
  rows[0] = 1;
  const auto place = [&](size_t rank, size_t i) {
    return std::pair(1 + rank * width + i / kBytesPerValue,
                     8 * (i % kBytesPerValue));
  };
  for (size_t i = 0; i < text.size(); ++i) {
    const auto [value, shift] = place(shard.rank, i);
    rows[value] |= int64_t{static_cast<uint8_t>(text[i])} << shift;
  }
  rows = reduce(rows);

  std::vector<std::string> texts(world);
  for (size_t rank = 0; rank < world; ++rank) {
    for (size_t i = 0; i < width * kBytesPerValue; ++i) {
      const auto [value, shift] = place(rank, i);
      const auto byte = static_cast<char>(rows[value] >> shift);
      if (byte != 0) texts[rank] += byte;
    }
    if (texts[rank].empty()) {
      Fail(Code::kFailedPrecondition,
           "No process gave the state of rank {} of {}. Each rank must be in "
           "the all-reduce, and shard with its own number.",
           rank, world);
    }
  }
  if (texts[shard.rank] != text) {
    Fail(Code::kFailedPrecondition,
         "Several processes are rank {}, and their states differ.", shard.rank);
  }
  return texts;
}

}  // namespace pipeline::internal
