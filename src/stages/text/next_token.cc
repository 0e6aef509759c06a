// Makes a language model's inputs and targets. Both are views of the tokens,
// unless a row has targets to ignore or is a whole batch.
//
// Padding cannot be told from its value, since 0 is a token too. So this asks
// the packs upstream to pad with kIgnoredLabel, and puts the real padding back
// in the inputs.

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "src/engine/transform_op.h"
#include "src/stages/text/next_token_layout.h"
#include "src/stages/text/token_array.h"

namespace pipeline {
namespace internal {
namespace {

class NextTokenTransform final : public Transform {
 public:
  static constexpr const char* kType = "NextToken";

  struct Arguments {
    std::string field;
    NextTokenOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("inputs", options.inputs);
      arg("targets", options.targets);
      arg("across_segments", options.across_segments);
      arg("with_inputs", options.with_inputs);
      arg("with_targets", options.with_targets);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    if (args.options.inputs.empty() || args.options.targets.empty())
      FailArgument("inputs and targets must each name a field.");
    Role role = op.roles.Of(args.field);
    op.marked_padding = std::exchange(role.padded_by, {});
    if (!role.padding) role.padding = int64_t{0};
    Role& targets = op.roles.Reset(args.options.targets);
    targets.kind = FieldRole::kTargets;
    targets.padding = kIgnoredLabel;
    targets.length_axis = role.length_axis;
    op.roles[args.options.inputs] = std::move(role);
  }

  NextTokenTransform(const Arguments& args, TransformSetup& setup)
      : layout_(setup.fields, setup.roles, args.field, args.options) {
    setup.fields = layout_.fields;
  }

  void Apply(Block& block, TransformContext& context) const override {
    context.ForEachRow(block, [&](size_t row) { CheckLengths(block, row); });
    std::vector<Column> columns;
    columns.reserve(fields().size());
    Shape shape;
    std::vector<int32_t> ends;
    for (size_t i = 0; i < fields().size(); ++i) {
      const Output output = layout_.outputs[i];
      if (output.kind == Output::kUnchanged) {
        columns.push_back(block.columns[output.from]);
        continue;
      }
      ColumnBuilder out(fields()[i], block.rows(), &context.pool());
      context.ForEachRow(block, [&](size_t row) {
        if (output.kind == Output::kCumulativeLengths) {
          ShortenEnds(block, row, ends);
          out.Copy(row, ends.data(), std::array{std::ssize(ends)});
        } else {
          Shift(block, row, output, shape, out);
        }
      });
      columns.push_back(out.Finish());
    }
    block.columns = std::move(columns);
  }

 private:
  using Output = NextTokenLayout::Output;

  // A row of a block holds one sequence, or after a batch several.
  int64_t Sequences(const Block& block, size_t row) const {
    return layout_.axis == 0 ? 1 : block.view(layout_.tokens).length(row);
  }
  int64_t Length(const Block& block, size_t row) const {
    return block.view(layout_.tokens).length(row, layout_.axis);
  }

  void CheckLengths(const Block& block, size_t row) const {
    const ColumnView tokens = block.view(layout_.tokens);
    for (const auto [kind, from] : layout_.outputs) {
      if (kind == Output::kUnchanged || kind == Output::kCumulativeLengths)
        continue;
      const ColumnView other = block.view(from);
      for (size_t axis = 0; axis <= layout_.axis; ++axis) {
        if (other.length(row, axis) == tokens.length(row, axis)) continue;
        FailArgument("The field {} has {} values, but {} has {}.",
                     Quote(other.field().name), other.length(row, axis),
                     Quote(tokens.field().name), tokens.length(row, axis));
      }
    }
  }

  // Sets the row to each sequence without its first value, or its last.
  // `shape` is scratch memory.
  void Shift(const Block& block, size_t row, Output output, Shape& shape,
             ColumnBuilder& out) const {
    const ColumnView in = block.view(output.from);
    shape.resize(in.field().shape.size());
    in.GetShape(row, shape.data());
    if (in.size(row) == 0) {
      shape[layout_.axis] = std::max<int64_t>(shape[layout_.axis] - 1, 0);
      out.Allocate(row, shape);
      return;
    }
    const int64_t length = shape[layout_.axis]--;
    const int64_t sequences = Sequences(block, row);
    const size_t step =
        in.size(row) / (sequences * length) * DTypeSize(in.field().dtype);
    const bool is_targets = output.kind == Output::kTargets;
    const bool skips = is_targets || output.kind == Output::kWithTargets;
    const char* data = in.data(row) + (skips ? step : 0);
    const bool is_edited = is_targets || output.kind == Output::kInputs;
    if (sequences == 1 && !(is_edited && RealLength(block, row, 0) < length) &&
        !(is_targets && HasMarks())) {
      out.Keep(in.column());
      return out.SetView(row, data, shape);
    }
    char* copy = out.Allocate(row, shape);
    const size_t bytes = (length - 1) * step;
    const DType dtype = in.field().dtype;
    for (int64_t i = 0; i < sequences; ++i) {
      char* values = copy + i * bytes;
      std::copy_n(data + i * length * step, bytes, values);
      if (!is_edited) continue;
      const int64_t real = RealLength(block, row, i);
      const int64_t padding =
          is_targets ? kIgnoredLabel : layout_.padding.value_or(0);
      for (int64_t at = std::max<int64_t>(real - (is_targets ? 1 : 0), 0);
           at < length - 1; ++at)
        SetToken(dtype, values, at, padding);
      if (is_targets) IgnoreMarked(block, row, i, dtype, values);
    }
    if (is_targets) IgnoreAtEnds(block, row, dtype, copy);
  }

  // The sequence's length without the padding that a pack has marked.
  int64_t RealLength(const Block& block, size_t row, int64_t sequence) const {
    const ColumnView tokens = block.view(layout_.tokens);
    int64_t real = Length(block, row);
    const int64_t begin = sequence * real;
    while (layout_.padding && real > 0 &&
           TokenAt(tokens, row, begin + real - 1) < 0)
      --real;
    return real;
  }

  // Whether other fields say of some targets that they are to be ignored.
  bool HasMarks() const {
    return layout_.valid || layout_.segments || layout_.positions ||
           layout_.cumulative_lengths;
  }

  // Ignores what `valid`, the segments or the positions rule out.
  void IgnoreMarked(const Block& block, size_t row, int64_t sequence,
                    DType dtype, char* targets) const {
    const int64_t length = Length(block, row);
    const int64_t begin = sequence * length;
    const auto ignore_if = [&](const auto& is_ignored) {
      for (int64_t i = 1; i < length; ++i) {
        if (is_ignored(begin + i))
          SetToken(dtype, targets, i - 1, kIgnoredLabel);
      }
    };
    const bool apart = !layout_.across_segments;
    if (layout_.valid && layout_.axis == 1 &&
        !block.view(*layout_.valid).value<bool>(row, sequence)) {
      ignore_if([](int64_t /*token*/) { return true; });
    } else if (layout_.segments) {
      const ColumnView segments = block.view(*layout_.segments);
      ignore_if([&](int64_t token) {
        const int64_t own = TokenAt(segments, row, token);
        return own == 0 || (apart && own != TokenAt(segments, row, token - 1));
      });
    } else if (layout_.positions && apart) {
      const ColumnView positions = block.view(*layout_.positions);
      ignore_if(
          [&](int64_t token) { return TokenAt(positions, row, token) == 0; });
    }
  }

  // Ignores the targets that begin a segment by the cumulative lengths.
  void IgnoreAtEnds(const Block& block, size_t row, DType dtype,
                    char* targets) const {
    if (!layout_.cumulative_lengths || layout_.across_segments) return;
    const ColumnView ends = block.view(*layout_.cumulative_lengths);
    const int64_t length = Length(block, row);
    const int64_t total = length * Sequences(block, row);
    for (int64_t i = 0; i < ends.length(row); ++i) {
      const int64_t end = ends.value<int32_t>(row, i);
      if (end > 0 && end < total && end % length != 0)
        SetToken(dtype, targets, end - end / length - 1, kIgnoredLabel);
    }
  }

  // The cumulative lengths, once each sequence has lost its last token.
  void ShortenEnds(const Block& block, size_t row,
                   std::vector<int32_t>& shorter) const {
    if (!layout_.cumulative_lengths) return;
    const ColumnView ends = block.view(*layout_.cumulative_lengths);
    const int64_t length = std::max<int64_t>(Length(block, row), 1);
    shorter.clear();
    for (int64_t i = 0; i < ends.length(row); ++i) {
      const auto end = ends.value<int32_t>(row, i);
      const auto moved = static_cast<int32_t>(end - end / length);
      if (shorter.empty() || moved != shorter.back()) shorter.push_back(moved);
    }
  }

  NextTokenLayout layout_;
};

const Factory kNextTokenFactory("next_token",
                                TransformFromCall<NextTokenTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::NextToken(const std::string& field,
                           const NextTokenOptions& options,
                           const Location& at) const {
  return internal::MakeTransform<internal::NextTokenTransform>(
      *this, {field, options}, at);
}

}  // namespace pipeline
