// Python decodes a table's images and audio right after its source. This op
// goes in between, and does nothing. It only counts as reading files, so that a
// shuffle goes ahead of the decoding, and its window holds encoded bytes.

#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/engine/reorder/deferred_ops.h"

namespace pipeline::internal {
namespace {

class DeferDecodingOp final : public RowOp, public MovableOp {
 public:
  DeferDecodingOp(OpInfo info, OpPtr input)
      : RowOp(std::move(info), std::move(input), RowMapping::kOneToOne) {}

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override {
    return OpenInputAsOwn(args.WithState(args.state));
  }
  std::string Arguments() const override { return ""; }

  std::optional<Mobility> mobility() const override {
    return Mobility{.reads_files = true};
  }
  OpPtr CopyOnto(OpInfo info, OpPtr input) const override {
    return std::make_shared<const DeferDecodingOp>(std::move(info),
                                                   std::move(input));
  }
  std::optional<std::string> NameInInput(
      const std::string& field) const override {
    return field;
  }
};

const Factory kDeferDecodingFactory("_defer_decoding", [](CallReader& call) {
  return MakeDataset<DeferDecodingOp>("DeferDecoding", call.at(),
                                      OpOf(call.input()));
});

}  // namespace
}  // namespace pipeline::internal
