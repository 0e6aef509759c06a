#include "src/workers/chain_input.h"

#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/workers/block_wire.h"

namespace pipeline::internal {
namespace {

// Leaves out the three members about padding. Only batching and next_token read
// them, and those are in no chain.
void VisitRole(auto& role, const auto& visit) {
  auto& [kind, padding, length_axis, image, audio, needs_silence, draws, token,
         padded_by, padding_hidden] = role;
  auto& [layout, levels, moved, annotations, lost_annotations, origin, view,
         is_mask] = image;
  visit(kind, length_axis, audio, needs_silence, draws, token, layout, levels,
        moved, annotations, lost_annotations, origin, view, is_mask);
}

struct RoleWriter {
  void Put(auto number) const { out.Number(static_cast<uint64_t>(number)); }
  void Put(const std::string& text) const { out.Text(text); }
  void Put(const AudioRole& audio) const {
    (*this)(audio.rate, audio.channels);
  }
  template <typename T>
  void Put(const std::optional<T>& value) const {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <typename A, typename B>
  void Put(const std::pair<A, B>& pair) const {
    (*this)(pair.first, pair.second);
  }
  template <typename T>
  void Put(const std::set<T>& items) const {
    Put(items.size());
    for (const T& item : items) Put(item);
  }
  template <typename... T>
  void operator()(const T&... values) const {
    (Put(values), ...);
  }

  MessageWriter& out;
};

struct RoleReader {
  template <typename T>
  void Get(T& number) const {
    number = in.Number<T>();
  }
  void Get(std::string& text) const { text = in.Text(); }
  void Get(AudioRole& audio) const { (*this)(audio.rate, audio.channels); }
  template <typename T>
  void Get(std::optional<T>& value) const {
    if (in.Number<bool>()) Get(value.emplace(T{}));
  }
  template <typename A, typename B>
  void Get(std::pair<A, B>& pair) const {
    (*this)(pair.first, pair.second);
  }
  template <typename T>
  void Get(std::set<T>& items) const {
    for (uint64_t left = in.Number(); left > 0; --left) {
      T item{};
      Get(item);
      items.insert(std::move(item));
    }
  }
  template <typename... T>
  void operator()(T&... values) const {
    (Get(values), ...);
  }

  MessageReader& in;
};

class ChainInputOp final : public Op {
 public:
  ChainInputOp(OpInfo info, const std::string& description)
      : Op(std::move(info)) {
    MessageReader in(description);
    SetSchema(ReadSchema(in));
    ChangeTraits().order.random_draws = in.Number<int>();
    while (in.Number<bool>())
      VisitRole(ChangeRoles().Reset(std::string(in.Text())), RoleReader{in});
  }

  std::unique_ptr<Stage> Open(const OpenArgs& /*args*/) const override {
    Fail(Code::kInternal, "A chain's rows come only in jobs.");
  }
  std::string Arguments() const override { return ""; }
};

const Factory kChainInputFactory("chain_input", [](CallReader& call) {
  return MakeDataset<ChainInputOp>("ChainInput", call.at(),
                                   call.Get<std::string>("description"));
});

}  // namespace

std::string DescribeChainInput(const Op& input) {
  MessageWriter out;
  WriteSchema(input.schema(), out);
  out.Number(input.RandomOrdinal() + input.traits().order.random_draws);
  for (const auto& [name, role] : input.roles()) {
    out.Number(1);
    out.Text(name);
    VisitRole(role, RoleWriter{out});
  }
  out.Number(0);
  std::string description(out.size(), '\0');
  out.CopyTo(description.data());
  return description;
}

}  // namespace pipeline::internal
