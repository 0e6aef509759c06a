// The indices of a sequence. Python's from_sequence follows them with a
// callback that loads each item.

#include <cstring>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/formats/memory/indexed_source.h"

namespace pipeline::internal {
namespace {

class SequenceOp final : public IndexedSource {
 public:
  SequenceOp(OpInfo info, int64_t length)
      : IndexedSource(std::move(info)), length_(length) {
    // Address::record has room for no more.
    constexpr int64_t kMaxLength = int64_t{1} << 46;
    if (length < 0 || length > kMaxLength) {
      FailArgument("The sequence has {} items, but may have at most {}.",
                   length, kMaxLength);
    }
    SetSchema(MakeSchema({{"index", DType::kInt64}}));
    ChangeTraits().source.why_no_content_hash =
        "an item may be another each time that it is loaded";
  }

  std::string Arguments() const override {
    return fmt::format("records={}", length_);
  }
  int64_t records() const override { return length_; }
  int64_t BlockRows() const override { return 1024; }

  void Fill(const std::vector<int64_t>& records, BufferPool& pool,
            Block& block) const override {
    ColumnBuilder column((*schema())[0], records.size(), &pool);
    std::memcpy(column.AllocateRows(), records.data(),
                records.size() * sizeof(int64_t));
    block.columns[0] = column.Finish();
  }

 private:
  int64_t length_;
};

const Factory kSequenceFactory("from_sequence", [](CallReader& call) {
  return MakeDataset<SequenceOp>("FromSequence", call.at(),
                                 call.Get<int64_t>("length"));
});

}  // namespace
}  // namespace pipeline::internal
