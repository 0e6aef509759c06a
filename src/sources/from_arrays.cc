#include <algorithm>
#include <utility>

#include "src/core/device_memory.h"
#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/core/tensors.h"
#include "src/sharding/deal.h"
#include "src/sources/memory_source.h"
#include "src/stages/stride.h"

namespace pipeline {
namespace internal {
namespace {

// Of a few evenly spread parts, so that it is quick at any size.
uint64_t HashSample(const Tensor& array, uint64_t hash) {
  constexpr int64_t kParts = 256;
  constexpr size_t kPartBytes = 64;
  const size_t element = DTypeSize(array.dtype());
  const std::string_view bytes(static_cast<const char*>(array.data()),
                               array.byte_size());
  for (int64_t i = 0; i < array.size(); i += array.size() / kParts + 1) {
    const std::string_view part = IsString(array.dtype())
                                      ? array.flat<std::string_view>()[i]
                                      : bytes.substr(i * element);
    hash = HashBytes(part.substr(0, kPartBytes), hash);
  }
  return hash;
}

class ArraysOp : public MemorySource {
 public:
  ArraysOp(OpInfo info, const Element& arrays)
      : MemorySource(std::move(info)), arrays_(arrays.tensors()) {
    if (arrays_.empty()) FailArgument("There are no arrays.");
    Schema schema;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const std::string& name = arrays.fields()[i].name;
      RequireHost(arrays_[i]);
      const Shape& shape = arrays_[i].shape();
      if (shape.empty())
        FailArgument("The array {} has no axis of records.", Quote(name));
      if (shape[0] != records()) {
        FailArgument("The array {} has {} records, but {} has {}.",
                     Quote(schema[0].name), records(), Quote(name), shape[0]);
      }
      schema.push_back(
          {name, arrays_[i].dtype(), {shape.begin() + 1, shape.end()}});
      bytes_.push_back(
          IsString(arrays_[i].dtype())
              ? StringCopyBytes(arrays_[i].flat<std::string_view>())
              : arrays_[i].byte_size());
      hash_ = HashSample(arrays_[i], hash_);
    }
    SetSchema(MakeSchema(std::move(schema)));
  }

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::optional<int64_t> Length() const override { return records(); }
  std::optional<int64_t> LengthOf(Share share) const override {
    return ShareOf(records(), share.rank, share.world);
  }
  bool Divides() const override { return true; }
  bool Permutes() const override { return true; }
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override {
    return Stride::Merge(states);
  }
  std::string Arguments() const override {
    return fmt::format("records={}, sample={:016x}, {}", records(), hash_,
                       Join(*schema(), FieldString));
  }

  int64_t records() const { return arrays_[0].shape()[0]; }

  // About as many rows as a block of a file has.
  int64_t BlockRows() const {
    size_t bytes = 1;
    for (const size_t part : bytes_) bytes += part;
    return std::min<int64_t>(
        1024,
        (int64_t{256} << 10) * records() / static_cast<int64_t>(bytes) + 1);
  }

  void AppendRecord(int64_t record, uint64_t stream, Block& block) const {
    block.addresses.push_back(AddressOf(record, stream));
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const Field& field = (*schema())[i];
      Column& column = block.columns[i];
      const size_t stride = arrays_[i].byte_size() / records();
      column.Append(
          field, static_cast<const char*>(arrays_[i].data()) + record * stride,
          field.shape);
      column.bytes += bytes_[i] / records();
      if (!column.owner) column.owner = arrays_[i].owner();
    }
  }

 private:
  Tuple arrays_;
  std::vector<size_t> bytes_;
  uint64_t hash_ = 0;
};

int64_t RecordsWanted(const ArraysOp& op, const OpenArgs& args) {
  if (!args.shuffling || args.shuffling->last == nullptr) return op.records();
  const auto last = args.shuffling->last->find(&op);
  return last == args.shuffling->last->end() ? 0 : last->second.second + 1;
}

class ArraysStage : public Stage {
 public:
  ArraysStage(const ArraysOp& op, const OpenArgs& args)
      : op_(&op),
        stream_(args.stream),
        stride_(args),
        total_(RecordsWanted(op, args)),
        done_(stride_.Left(total_) == 0) {}

  BlockPtr Next() override {
    if (done_) return nullptr;
    auto block = std::make_shared<Block>(op_->schema());
    block->cursor = stride_.NextCursor(total_);
    for (const int64_t record : stride_.Take(op_->BlockRows(), total_)) {
      op_->AppendRecord(record, stream_, *block);
    }
    done_ = stride_.Left(total_) == 0;
    return block;
  }

  bool done() const override { return done_; }

 private:
  const ArraysOp* op_;
  uint64_t stream_;
  Stride stride_;
  int64_t total_;
  bool done_;
};

std::unique_ptr<Stage> ArraysOp::Open(const OpenArgs& args) const {
  return std::make_unique<ArraysStage>(*this, args);
}

}  // namespace
}  // namespace internal

Dataset FromArrays(const Element& arrays, const Location& at) {
  return internal::MakeDataset<internal::ArraysOp>("FromArrays", at, arrays);
}

}  // namespace pipeline
