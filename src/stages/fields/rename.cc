#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/stages/fields/field_finder.h"

namespace pipeline {
namespace internal {
namespace {

class RenameTransform final : public Transform {
 public:
  static constexpr const char* kType = "Rename";

  struct Arguments {
    std::map<std::string, std::string> names;

    void Visit(auto& arg) { arg("names", names); }
  };

  static std::string Describe(const Arguments& args) {
    return Join(args.names, [](const auto& pair) {
      return fmt::format("{} to {}", Quote(pair.first), Quote(pair.second));
    });
  }

  static void Declare(const Arguments& args, Declaration& op) {
    op.roles.Rename(args.names);
    for (const auto& [from, to] : args.names) op.scalar_sources[to] = from;
  }

  RenameTransform(const Arguments& args, TransformSetup& setup) {
    const Schema input = setup.fields;
    const FieldFinder finder(input);
    for (const auto& [from, to] : args.names) {
      setup.fields[finder.Index(from)].name = to;
      const std::optional<size_t> shapes = finder.ShapesIndex(from);
      if (shapes && !args.names.contains(input[*shapes].name))
        setup.fields[*shapes].name = to + std::string(kShapesSuffix);
    }
  }

  bool AcceptsDeferred() const override { return true; }
  void Apply(Block& /*block*/, TransformContext& /*context*/) const override {}
};

const Factory kRenameFactory("rename", TransformFromCall<RenameTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Rename(const std::map<std::string, std::string>& names,
                        const Location& at) const {
  return internal::MakeTransform<internal::RenameTransform>(*this, {names}, at);
}

}  // namespace pipeline
