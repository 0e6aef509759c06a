// Ops that keep some rows, judging each by itself: FilterLength and Split.

#include <map>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/runtime/per_schema.h"
#include "src/runtime/task_stage.h"
#include "src/stages/block_writer.h"
#include "src/stages/weights.h"

namespace pipeline {
namespace internal {
namespace {

// Tombstones are always kept.
template <typename Keep>
void Sieve(Block& block, BufferPool& pool, const Keep& keep) {
  std::vector<uint32_t> kept;
  for (uint32_t row = 0; row < block.rows(); ++row) {
    const Fault* fault = block.NextFault(row);
    if ((fault != nullptr && fault->row == row) || keep(row))
      kept.push_back(row);
  }
  if (kept.size() == block.rows()) return;
  Block result(block.schema);
  // A few rows are copied, so that a window downstream pins no large buffers.
  if (kept.size() * 2 < block.rows() && block.faults.empty()) {
    BlockWriter writer(block.schema, false, pool);
    for (const uint32_t row : kept) writer.Append(block, row);
    result = writer.Finish();
  } else {
    BlockBuilder builder(block.schema, kept.size());
    builder.Keep(block, kept.size());
    for (const uint32_t row : kept) builder.Append(block, row);
    result = builder.Finish();
  }
  result.cursor =
      MakeCursor([cursor = block.cursor, kept = std::move(kept)](size_t row) {
        return Position{cursor, kept[row]}.Save();
      });
  block = std::move(result);
}

class FilterLengthOp : public RowOp {
 public:
  FilterLengthOp(OpInfo info, OpPtr input, const std::string& field,
                 const LengthBounds& bounds)
      : RowOp(std::move(info), std::move(input)),
        field_(field),
        min_(bounds.min),
        max_(bounds.max.value_or(INT64_MAX)),
        index_(schema(), [field](const Schema& fields) {
          const size_t index = FieldIndex(fields, field);
          if (fields[index].shape.empty() && !IsString(fields[index].dtype)) {
            FailArgument("The field {} has no length.",
                         FieldString(fields[index]));
          }
          return std::make_shared<const size_t>(index);
        }) {
    if (min_ < 0 || max_ < min_)
      FailArgument("No length is from {} to {}.", min_, max_);
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return OpenFused(
        input(), args, [this, pool = &args.context.pool()](Block& block) {
          if (block.columns.empty()) return;
          const size_t index = *index_.For(block.schema);
          const Shape& shape = (*block.schema)[index].shape;
          Sieve(block, *pool, [&](size_t row) {
            const int64_t length = shape.empty() || shape[0] < 0
                                       ? block.columns[index].cells[row].extent
                                       : shape[0];
            return length >= min_ && length <= max_;
          });
        });
  }

  std::string Arguments() const override {
    return fmt::format("{}, min={}, max={}", Quote(field_), min_, max_);
  }

 private:
  std::string field_;
  int64_t min_;
  int64_t max_;
  PerSchema<size_t> index_;
};

// A record's part depends only on the seed and on its place in its source.
class SplitOp : public RowOp {
 public:
  SplitOp(OpInfo info, OpPtr input, const std::vector<double>& weights,
          size_t part, uint64_t seed)
      : RowOp(std::move(info), std::move(input)),
        weights_(weights),
        part_(part),
        seed_(seed) {
    for (const Op* op : this->input().Lineage()) {
      if (op->Regroups()) {
        FailArgument(
            "A split must come before {}, whose rows may differ from epoch to "
            "epoch.",
            op->info().name);
      }
      if (const auto* origin = dynamic_cast<const Origin*>(op)) {
        sources_.try_emplace(origin, sources_.size());
      }
      // Or a split of a part, with the same seed, would not split it.
      if (dynamic_cast<const SplitOp*>(op) != nullptr) ++depth_;
    }
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return OpenFused(
        input(), args, [this, pool = &args.context.pool()](Block& block) {
          Sieve(block, *pool, [&](size_t row) {
            const Address& address = block.addresses[row];
            const uint64_t file =
                sources_.at(address.origin) << 32 | address.file;
            return weights_.Draw(Hash({seed_, depth_, file}), address.offset) ==
                   part_;
          });
        });
  }

  std::string Arguments() const override {
    return fmt::format("part={}, weights={}, seed={}", part_,
                       weights_.ToString(), seed_);
  }

 private:
  Weights weights_;
  size_t part_;
  uint64_t seed_;
  uint64_t depth_ = 0;
  std::map<const Origin*, uint64_t> sources_;  // Numbered, to tell them apart.
};

}  // namespace
}  // namespace internal

Dataset Dataset::FilterLength(const std::string& field,
                              const LengthBounds& bounds,
                              const Location& at) const {
  return internal::MakeDataset<internal::FilterLengthOp>("FilterLength", at,
                                                         op_, field, bounds);
}

std::vector<Dataset> Dataset::Split(const std::vector<double>& weights,
                                    const SplitOptions& options,
                                    const Location& at) const {
  std::vector<Dataset> parts;
  do {  // At least once, so that no weights at all are refused too.
    parts.push_back(internal::MakeDataset<internal::SplitOp>(
        "Split", at, op_, weights, parts.size(), options.seed));
  } while (parts.size() < weights.size());
  return parts;
}

}  // namespace pipeline
