// Runs a user's pipeline::Transform as one of the engine's.

#include <algorithm>
#include <utility>

#include "pipeline/printable.h"
#include "src/engine/transform_op.h"
#include "src/stages/user/own_block.h"

namespace pipeline {
namespace internal {
namespace {

void CheckTypeName(const std::string& type) {
  const bool is_word =
      !type.empty() && std::ranges::all_of(type, [](char letter) {
        return letter == '_' || (letter >= '0' && letter <= '9') ||
               (letter >= 'a' && letter <= 'z') ||
               (letter >= 'A' && letter <= 'Z');
      });
  // A saved state's steps of these two types are read as having several inputs.
  if (is_word && type != "Mix" && type != "Concatenate") return;
  FailArgument(
      "A transform's type is {}, but must be a name of its own, of letters, "
      "digits and underscores.",
      Quote(type));
}

class OwnTransform final : public Transform {
 public:
  struct Arguments {
    std::shared_ptr<const pipeline::Transform> transform;
    TransformInfo info;
  };

  static std::string Describe(const Arguments& args) {
    std::string text = Escaped(args.info.arguments);
    if (!args.info.seed) return text;
    return fmt::format("{}{}seed={}", text, text.empty() ? "" : ", ",
                       *args.info.seed);
  }

  static void Declare(const Arguments& args, Declaration& op) {
    const TransformInfo& info = args.info;
    if (info.rows == OutputRows::kAtMostOne) op.rows = RowMapping::kSubset;
    if (info.rows == OutputRows::kAny) op.rows = RowMapping::kOneToMany;
    op.costly = info.costly;
    op.random_draws = info.seed ? 1 : 0;
    op.roles.HidePadding();
    Roles written;
    for (const std::string& name : info.writes) {
      if (std::ranges::count(info.writes, name) > 1)
        FailArgument("The transform's writes has {} twice.", Quote(name));
      written[name] = op.roles.Of(name);
      op.scalar_sources[name] = std::nullopt;
    }
    written.ForgetValues();
    for (const auto& [name, role] : written) op.roles[name] = role;
  }

  OwnTransform(const Arguments& args, TransformSetup& setup) : args_(args) {
    const Schema input = setup.fields;
    const std::vector<std::string>& writes = args.info.writes;
    args.transform->ChangeFields(setup.fields);
    if (setup.fields.empty()) FailArgument("The transform leaves no field.");
    for (const std::string& name : writes) FieldIndex(setup.fields, name);
    for (const Field& field : setup.fields) {
      if (std::ranges::any_of(field.shape, [](int64_t n) { return n < -1; }))
        FailArgument("The field {} has a negative size.", FieldString(field));
      const size_t written =
          std::ranges::find(writes, field.name) - writes.begin();
      const size_t kept = std::ranges::find(input, field) - input.begin();
      if (written == writes.size() && kept == input.size()) {
        FailArgument(
            "The transform adds or changes the field {}, so its writes must "
            "name it.",
            FieldString(field));
      }
      sources_.push_back(written < writes.size() ? input.size() + written
                                                 : kept);
    }
  }

  void Apply(Block& block, TransformContext& context) const override {
    OwnBlock call(args_.info, fields(), block, context);
    std::vector<Column> written = call.Run(*args_.transform);
    std::vector<Column> input = std::exchange(block.columns, {});
    for (const size_t source : sources_) {
      block.columns.push_back(std::move(source < input.size()
                                            ? input[source]
                                            : written[source - input.size()]));
    }
  }

 private:
  Arguments args_;
  // Each output field's place among the input's, followed by the written ones.
  std::vector<size_t> sources_;
};

}  // namespace
}  // namespace internal

Field& FindField(std::vector<Field>& fields, std::string_view name) {
  return fields[internal::FieldIndex(fields, name)];
}

Dataset Dataset::Apply(std::shared_ptr<const Transform> transform,
                       const Location& at) const {
  if (!transform) internal::FailArgument("The transform is null.");
  const TransformInfo info = transform->Info();
  internal::CheckTypeName(info.type);
  return internal::MakeTransform<internal::OwnTransform>(
      *this, {std::move(transform), info}, at, info.type);
}

}  // namespace pipeline
