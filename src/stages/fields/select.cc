#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/engine/transform_op.h"
#include "src/stages/fields/field_finder.h"

namespace pipeline {
namespace internal {
namespace {

class SelectTransform final : public Transform {
 public:
  static constexpr const char* kType = "Select";

  struct Arguments {
    std::vector<std::string> fields;

    void Visit(auto& arg) { arg("fields", fields, Shown::kValueOnly); }
  };

  static void Declare(const Arguments& args, Declaration& /*op*/) {
    if (args.fields.empty()) FailArgument("No field is named.");
  }

  SelectTransform(const Arguments& args, TransformSetup& setup) {
    const Schema input = std::exchange(setup.fields, {});
    const FieldFinder finder(input);
    for (const std::string& name : args.fields) {
      indices_.push_back(finder.Index(name));
      const std::optional<size_t> shapes = finder.ShapesIndex(name);
      if (shapes && std::ranges::count(args.fields, input[*shapes].name) == 0)
        indices_.push_back(*shapes);
    }
    for (const size_t index : indices_) setup.fields.push_back(input[index]);
  }

  bool AcceptsDeferred() const override { return true; }
  void Apply(Block& block, TransformContext& /*context*/) const override {
    std::vector<Column> kept;
    kept.reserve(indices_.size());
    for (const size_t index : indices_)
      kept.push_back(std::move(block.columns[index]));
    block.columns = std::move(kept);
  }

 private:
  std::vector<size_t> indices_;
};

const Factory kSelectFactory("select", TransformFromCall<SelectTransform>);

}  // namespace
}  // namespace internal

Dataset Dataset::Select(const std::vector<std::string>& fields,
                        const Location& at) const {
  return internal::MakeTransform<internal::SelectTransform>(*this, {fields},
                                                            at);
}

}  // namespace pipeline
