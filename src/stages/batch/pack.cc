#include "src/stages/batch/pack.h"

#include <array>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/data/tensors.h"
#include "src/stages/batch/batch_layout.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<PackTooLong> =
    std::array{"error", "truncate", "split", "drop"};

namespace {

std::string Describe(const std::vector<std::string>& fields, int64_t length,
                     PackSplit split, const PackOptions& options) {
  if (length < 1 || length > INT32_MAX) {
    FailArgument("A packed row's length is {}, but must be from 1 to {}.",
                 length, INT32_MAX);
  }
  CheckPositive("A pack's window", options.window);
  std::string text = fmt::format(
      "{}, length={}, {}, pad={}", BatchLayout::DescribeFields(fields), length,
      split == PackSplit::kYes ? "split"
                               : fmt::format("window={}", options.window),
      ScalarString(options.pad.value_or(int64_t{0})));
  for (const auto& [field, value] : options.pad_by_field) {
    text += fmt::format(", pad[{}]={}", Quote(field), ScalarString(value));
  }
  for (const auto& [field, value] : options.first) {
    text += fmt::format(", first[{}]={}", Quote(field), ScalarString(value));
  }
  const auto add_name = [&](const char* option, const std::string& name) {
    if (!name.empty()) text += fmt::format(", {}={}", option, Quote(name));
  };
  add_name("positions", options.positions);
  add_name("segments", options.segments);
  add_name("cumulative_lengths", options.cumulative_lengths);
  if (options.too_long == PackTooLong::kError) return text;
  const std::string choice =
      kChoices<PackTooLong>.at(static_cast<size_t>(options.too_long));
  if (split == PackSplit::kNo) return text + ", too_long=" + choice;
  if (options.too_long != PackTooLong::kSplit) {
    FailArgument(
        "With split=True no record is too long, since any may be cut. For "
        "too_long={}, give split=False, or use truncate or filter_length "
        "before pack.",
        Quote(choice));
  }
  return text;
}

const Factory kPackFactory("pack", [](CallReader& call) {
  PackOptions options;
  call.Read("pad", options.pad);
  call.Read("pad_by_field", options.pad_by_field);
  call.Read("positions", options.positions);
  call.Read("segments", options.segments);
  call.Read("first", options.first);
  call.Read("cumulative_lengths", options.cumulative_lengths);
  call.Read("window", options.window);
  call.Read("too_long", options.too_long);
  const auto split = static_cast<PackSplit>(call.Get<bool>("split"));
  return call.input().Pack(call.Get<std::vector<std::string>>("fields"),
                           call.Get<int64_t>("length"), split, options,
                           call.at());
});

}  // namespace

PackOp::PackOp(OpInfo info, OpPtr input, const std::vector<std::string>& fields,
               int64_t length, PackSplit split, const PackOptions& options)
    : RegroupOp(std::move(info), std::move(input), RowMapping::kPacks),
      arguments_(Describe(fields, length, split, options)),
      length_(length),
      split_(split),
      options_(options),
      layouts_(schema(), [this, fields](const Schema& given) {
        return std::make_shared<const PackLayout>(given, this->input().roles(),
                                                  fields, length_, options_);
      }) {
  if (layouts_.known() != nullptr) SetSchema(layouts_.known()->schema());
  Roles& roles = ChangeRoles();
  for (const std::string& name : fields) {
    const Role role =
        RoleToPack(this->input().schema().get(), this->input().roles(), name);
    Role& packed = roles.Reset(name);
    packed.kind =
        role.kind == FieldRole::kTargets ? role.kind : FieldRole::kPacked;
    packed.padding = PackPadding(options, role, name);
    packed.length_axis = 0;
    packed.padded_by.emplace(this, name);
    // An earlier pack's padding is now among the values.
    packed.padding_hidden = role.padding_hidden || !role.padded_by.empty();
    // Positions and segments that were made before would not describe a row.
    if (role.token == TokenRole::kLabels || role.token == TokenRole::kPerRecord)
      packed.token = role.token;
  }
  roles.AddSegmentFields(options.positions, options.segments,
                         options.cumulative_lengths);
}

std::vector<std::string> PackOp::MarkedFields(const OpenArgs& args) const {
  std::vector<std::string> names;
  for (const auto& [op, name] : args.downstream.marked_padding) {
    if (op == this) names.push_back(name);
  }
  return names;
}

std::unique_ptr<Stage> PackOp::Open(const OpenArgs& args) const {
  return split_ == PackSplit::kYes ? OpenSplittingPack(*this, args)
                                   : OpenBestFitPack(*this, args);
}

}  // namespace internal

Dataset Dataset::Pack(const std::vector<std::string>& fields, int64_t length,
                      PackSplit split, const PackOptions& options,
                      const Location& at) const {
  return internal::MakeDataset<internal::PackOp>("Pack", at, op_, fields,
                                                 length, split, options);
}

}  // namespace pipeline
