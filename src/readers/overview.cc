#include "src/readers/overview.h"

#include <map>

#include "src/base/url.h"
#include "src/readers/source.h"
#include "src/sharding/assign_splits.h"

namespace pipeline::internal {
namespace {

// While it lives, IndexedLength() answers on this thread for the op's sources.
class IndexedLengths {
 public:
  explicit IndexedLengths(const Op& last) {
    NoteSources(last, false);
    current = this;
  }
  IndexedLengths(const IndexedLengths&) = delete;
  IndexedLengths& operator=(const IndexedLengths&) = delete;
  ~IndexedLengths() { current = nullptr; }

  std::optional<int64_t> Of(const SourceOp& source, ShardSpec rank) {
    if (!source.NeedsIndex()) return std::nullopt;
    if (rank.world > 1 && !dealt_by_record_.at(&source)) return std::nullopt;
    const auto [known, is_new] = records_.try_emplace(&source);
    if (is_new) known->second = RecordsInStoredIndex(source);
    if (!known->second) return std::nullopt;
    return ShareOf(*known->second, rank.rank, rank.world);
  }

  static constinit inline thread_local IndexedLengths* current = nullptr;

 private:
  // Only a global shuffle deals records to the ranks, and not bytes.
  void NoteSources(const Op& op, bool shuffled_globally) {
    shuffled_globally |= op.info().type == "ShuffleGlobal";
    for (const OpPtr& input : op.inputs())
      NoteSources(*input, shuffled_globally);
    if (op.inputs().empty()) {
      dealt_by_record_.try_emplace(&op, true).first->second &=
          shuffled_globally;
    }
  }

  std::map<const Op*, bool> dealt_by_record_;
  std::map<const Op*, std::optional<int64_t>> records_;
};

}  // namespace

std::optional<int64_t> IndexedLength(const SourceOp& source, ShardSpec rank) {
  IndexedLengths* lengths = IndexedLengths::current;
  return lengths != nullptr ? lengths->Of(source, rank) : std::nullopt;
}

FileSummary SummarizeFiles(const Dataset& dataset) {
  const Op* first = OpOf(dataset)->Lineage().front();
  if (const auto* source = dynamic_cast<const SourceOp*>(first)) {
    return {RedactUrl(source->FileName(0)), std::ssize(*source->files()),
            source->total_bytes()};
  }
  const auto* other = dynamic_cast<const HasFiles*>(first);
  return other != nullptr ? other->SummaryOfFiles() : FileSummary{};
}

std::optional<int64_t> LengthOf(const Dataset& dataset) {
  const std::optional<int64_t> length = OpOf(dataset)->Length();
  return length == Op::kEndless ? std::nullopt : length;
}

std::vector<int64_t> LengthsFromIndexes(const Dataset& dataset,
                                        bool of_each_rank) {
  const Op& op = *OpOf(dataset);
  const IndexedLengths scope(op);
  const int64_t world = of_each_rank ? op.shard().world : 1;
  std::vector<int64_t> lengths;
  for (int64_t rank = 0; rank < world; ++rank) {
    const int64_t length = op.LengthFor({rank, world}).value_or(Op::kEndless);
    if (length == Op::kEndless) return {};
    lengths.push_back(length);
  }
  return lengths;
}

}  // namespace pipeline::internal
