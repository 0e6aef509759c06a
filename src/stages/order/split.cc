// Splits a Dataset into parts. A record's part follows from a hash of its
// content, of one field, or of its position.

#include <algorithm>
#include <map>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/data/content_hash.h"
#include "src/data/row_selection.h"
#include "src/engine/per_schema.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/engine/transform_op.h"
#include "src/stages/order/weights.h"

namespace pipeline {
namespace internal {
namespace {

constexpr int kMaxNestedSplits = 16;  // The bits of Address::left_out.

// Throws InvalidArgument if a random transform has had a part in the field's
// values. What a callback does to them cannot be known.
void RefuseRandomField(const Op& op, std::string name) {
  if (op.schema() && std::ranges::count(*op.schema(), name, &Field::name) == 0)
    return;
  if (const auto* movable = dynamic_cast<const MovableOp*>(&op)) {
    if (const std::optional<std::string> before = movable->NameInInput(name)) {
      name = *before;
    } else if (dynamic_cast<const TransformOp*>(&op) == nullptr) {
      return;
    } else if (op.traits().order.random_draws > 0) {
      FailArgument(
          "{} changes {} in every epoch, so a record would move between the "
          "parts. Split before that stage.",
          op.info().label(), Quote(name));
    }
  }
  for (const OpPtr& input : op.inputs()) RefuseRandomField(*input, name);
}

class SplitOp : public RowOp {
 public:
  SplitOp(OpInfo info, OpPtr input, const std::vector<double>& weights,
          size_t part, SplitOptions options)
      : RowOp(std::move(info), std::move(input), RowMapping::kSubset),
        weights_(weights),
        part_(part),
        options_(std::move(options)),
        index_(schema(), [this](const Schema& fields) {
          return std::make_shared<const size_t>(
              field() != nullptr ? FieldIndex(fields, *field()) : 0);
        }) {
    ChangeTraits().sharding.decides_assignment = true;
    Examine(this->input(), 0);
    if (field() != nullptr) RefuseRandomField(this->input(), *field());
    if (by_content() && bit_ == kMaxNestedSplits)
      FailArgument("At most {} splits can follow one another.",
                   kMaxNestedSplits);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  Upgrade SinceVersion1() const override {
    return {.advice =
                std::holds_alternative<ByPosition>(options_.by)
                    ? ""
                    : "split by=infeed.POSITION (in C++, .by = kPosition)"};
  }

  std::string Arguments() const override {
    return fmt::format("part={}, weights={}, seed={}{}", part_,
                       weights_.ToString(), options_.seed,
                       by_content()         ? ", by=content"
                       : field() != nullptr ? ", by=" + Quote(*field())
                                            : "");
  }

  std::optional<int64_t> EstimateLength() const override {
    const std::optional<int64_t> rows = input().EstimateLength();
    if (!rows || rows == kEndless) return rows;
    return static_cast<int64_t>(static_cast<double>(*rows) *
                                weights_.ShareOf(part_));
  }

  // Marks the rows of a source whose content puts them in another part.
  void Judge(const Op& source, Block& block) const {
    Sources::const_iterator known = sources_.end();
    for (size_t row = 0; row < block.rows(); ++row) {
      if (block.FaultAt(row) != nullptr) continue;
      Address& address = block.addresses[row];
      if (known == sources_.end()) known = sources_.find(address.origin);
      if (!Keeps(known->second, source.HashContent(block, row)))
        address.left_out |= 1U << bit_;
    }
  }

  void Filter(Block& block, BufferPool& pool) const {
    if (block.columns.empty()) return;  // Only tombstones.
    const size_t index = *index_.For(block.schema);
    FilterRows(block, pool, [&](size_t row) {
      const Address& address = block.addresses[row];
      if (by_content()) return (address.left_out >> bit_ & 1U) == 0;
      const Source& source = sources_.at(address.origin);
      if (field() != nullptr) {
        return Keeps(source, HashValue(block.view(index), row));
      }
      const uint64_t file = source.number << 32 | address.file;
      return weights_.Draw(Hash({options_.seed, splits_, file}),
                           address.offset) == part_;
    });
  }

  bool by_content() const {
    return std::holds_alternative<std::monostate>(options_.by);
  }

 private:
  struct Source {
    uint64_t number = 0;
    // How many splits with the same seed and kind its records have passed. It
    // goes into the hash, or splitting a part again would put all records in
    // one part.
    uint64_t depth = 0;
  };
  using Sources = std::map<const Origin*, Source>;

  const std::string* field() const {
    return std::get_if<std::string>(&options_.by);
  }

  bool Keeps(const Source& source, uint64_t hash) const {
    return weights_.Draw(Hash({options_.seed, source.depth}), hash) == part_;
  }

  // Inputs first, since sources are numbered in that order.
  void Examine(const Op& op, uint64_t depth) {
    if (const auto* split = dynamic_cast<const SplitOp*>(&op)) {
      ++splits_;
      if (split->by_content()) bit_ = std::max(bit_, split->bit_ + 1);
      if (split->options_.seed == options_.seed &&
          split->options_.by.index() == options_.by.index())
        ++depth;
    }
    for (const OpPtr& input : op.inputs()) Examine(*input, depth);
    if (field() != nullptr ? op.traits().collates() : op.traits().regroups()) {
      FailArgument(
          "A split must come before {}, whose rows may differ from epoch to "
          "epoch.",
          op.info().label());
    }
    if (const std::string& why = op.traits().source.why_no_content_hash;
        by_content() && !why.empty()) {
      FailArgument(
          "A split cannot go by the content of the records of {}, since {}. "
          "Give by= the name of a field that identifies a record or its group, "
          "or infeed.POSITION if the data will never change.",
          op.info().label(), why);
    }
    if (const auto* origin = dynamic_cast<const Origin*>(&op))
      sources_.try_emplace(origin, Source{sources_.size(), depth});
  }

  Weights weights_;
  size_t part_;
  SplitOptions options_;
  PerSchema<size_t> index_;  // Of its field.
  Sources sources_;
  uint64_t splits_ = 0;  // Upstream.
  int bit_ = 0;          // Of Address::left_out.
};

// A split by content hashes each row right after its source, before any op
// changes it. The hook marks the rows there, and this stage drops them.
class SplitStage : public Stage, public SourceHook {
 public:
  SplitStage(const SplitOp& op, const OpenArgs& args)
      : op_(&op), outer_(args.downstream.hook) {
    OpenArgs inner = args.WithState(args.state);
    if (op.by_content()) inner.downstream.hook = this;
    filter_ = OpenFused(op.input(), inner,
                        [&op, pool = &args.context.pool()](Block& block) {
                          op.Filter(block, *pool);
                        });
  }

  BlockPtr Next() override { return filter_->Next(); }
  bool done() const override { return filter_->done(); }

  std::unique_ptr<Stage> Open(const Op& source,
                              const OpenArgs& args) const override {
    OpenArgs inner = args.WithState(args.state);
    inner.downstream.hook = outer_;
    inner.wrapped = true;
    return OpenFused(source, inner, [op = op_, &source](Block& block) {
      op->Judge(source, block);
    });
  }

 private:
  const SplitOp* op_;
  const SourceHook* outer_;
  std::unique_ptr<Stage> filter_;
};

std::unique_ptr<Stage> SplitOp::Open(const OpenArgs& args) const {
  return std::make_unique<SplitStage>(*this, args);
}

// A call makes one of the parts.
const Factory kSplitFactory("split", [](CallReader& call) {
  SplitOptions options = {.seed = call.Get<uint64_t>("seed")};
  if (const auto by = call.Get<std::optional<std::string>>("by"))
    options.by = *by;
  if (call.Get<bool>("by_position")) options.by = kPosition;
  const auto weights = call.Get<std::vector<double>>("weights");
  return call.input()
      .Split(weights, options, call.at())
      .at(call.Get<int64_t>("part"));
});

}  // namespace
}  // namespace internal

std::vector<Dataset> Dataset::Split(const std::vector<double>& weights,
                                    const SplitOptions& options,
                                    const Location& at) const {
  const auto* by = std::get_if<std::string>(&options.by);
  const internal::DeferredOps deferred(
      op_, internal::Drops::kAnything,
      by != nullptr ? std::vector{*by} : std::vector<std::string>());
  SplitOptions moved = options;
  if (by != nullptr) moved.by = deferred.fields()[0];
  std::vector<Dataset> parts;
  do {  // At least once, so that no weights at all are refused too.
    parts.push_back(deferred.ApplyTo(internal::MakeDataset<internal::SplitOp>(
        "Split", at, deferred.input(), weights, parts.size(), moved)));
  } while (parts.size() < weights.size());
  return parts;
}

}  // namespace pipeline
