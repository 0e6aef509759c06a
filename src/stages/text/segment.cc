// Finds the documents in a window of a flat token file, by their separator.

#include <array>
#include <utility>
#include <vector>

#include "src/engine/transform_op.h"
#include "src/stages/text/token_array.h"

namespace pipeline {
namespace internal {
namespace {

class SegmentTransform final : public Transform {
 public:
  static constexpr const char* kType = "Segment";

  struct Arguments {
    std::string field;
    int64_t separator = 0;
    SegmentOptions options;

    void Visit(auto& arg) {
      arg("field", field, Shown::kValueOnly);
      arg("separator", separator);
      arg("leading", options.leading);
      arg("positions", options.positions);
      arg("segments", options.segments);
      arg("cumulative_lengths", options.cumulative_lengths);
    }
  };

  static void Declare(const Arguments& args, Declaration& op) {
    const SegmentOptions& names = args.options;
    if (names.positions.empty() && names.segments.empty() &&
        names.cumulative_lengths.empty()) {
      FailArgument(
          "Name a field to add: positions, segments or cumulative_lengths.");
    }
    if (op.roles.Of(args.field).kind == FieldRole::kPacked) {
      FailArgument(
          "The field {} is packed, and its padding would pass for text. Give "
          "these options to pack, which knows where records end.",
          Quote(args.field));
    }
    op.roles.AddSegmentFields(names.positions, names.segments,
                              names.cumulative_lengths);
    for (const std::string& name : {names.positions, names.segments}) {
      if (!name.empty()) op.roles[name].padding = int64_t{0};
    }
  }

  SegmentTransform(const Arguments& args, TransformSetup& setup)
      : args_(args), index_(FieldIndex(setup.fields, args.field)) {
    const Field field = setup.fields[index_];
    CheckTokenDType(field);
    if (field.shape.size() != 1) {
      FailArgument("The field {} must have one axis. Segment before batching.",
                   FieldString(field));
    }
    const SegmentOptions& names = args.options;
    for (const std::string& name : {names.positions, names.segments}) {
      if (!name.empty())
        setup.fields.push_back({name, DType::kInt64, field.shape});
    }
    if (!names.cumulative_lengths.empty())
      setup.fields.push_back({names.cumulative_lengths, DType::kInt32, {-1}});
  }

  void Apply(Block& block, TransformContext& context) const override {
    const SegmentOptions& names = args_.options;
    const ColumnView tokens = block.view(index_);
    std::vector<ColumnBuilder> added;
    added.reserve(fields().size() - block.columns.size());
    for (size_t i = block.columns.size(); i < fields().size(); ++i)
      added.emplace_back(fields()[i], block.rows(), &context.pool());
    std::vector<int32_t> ends;
    context.ForEachRow(block, [&](size_t row) {
      FindEnds(tokens, row, ends);
      auto column = added.begin();
      for (const bool positions : {true, false}) {
        if ((positions ? names.positions : names.segments).empty()) continue;
        char* out = (column++)->Allocate(row, std::array{tokens.length(row)});
        for (int64_t number = 1; number < std::ssize(ends); ++number) {
          const int64_t begin = ends[number - 1];
          const int64_t end = ends[number];
          for (int64_t i = begin; i < end; ++i)
            SetToken(DType::kInt64, out, i, positions ? i - begin : number);
        }
      }
      if (!names.cumulative_lengths.empty())
        column->Copy(row, ends.data(), std::array{std::ssize(ends)});
    });
    for (ColumnBuilder& column : added)
      block.columns.push_back(column.Finish());
  }

 private:
  // 0, and then where each of the row's segments ends.
  void FindEnds(const ColumnView& tokens, size_t row,
                std::vector<int32_t>& ends) const {
    const int64_t length = tokens.length(row);
    if (length > INT32_MAX)
      FailArgument("The record has {} tokens, and int32 counts fewer.", length);
    const int64_t after = args_.options.leading ? 0 : 1;
    ends.assign(1, 0);
    for (int64_t i = 0; i < length; ++i) {
      if (TokenAt(tokens, row, i) == args_.separator && i + after > 0)
        ends.push_back(static_cast<int32_t>(i + after));
    }
    if (ends.back() < length) ends.push_back(static_cast<int32_t>(length));
  }

  Arguments args_;
  size_t index_;
};

const Factory kSegmentFactory("segment", TransformFromCall<SegmentTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Segment(const std::string& field, int64_t separator,
                         const SegmentOptions& options,
                         const Location& at) const {
  return internal::MakeTransform<internal::SegmentTransform>(
      *this, {field, separator, options}, at);
}

}  // namespace pipeline
