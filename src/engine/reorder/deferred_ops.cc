#include "src/engine/reorder/deferred_ops.h"

#include <algorithm>

namespace pipeline::internal {
namespace {

// Whether the op is known to have all these fields, and `is` is true of each.
bool AllFieldsAre(const Op& op, const std::vector<std::string>& names,
                  bool (*is)(const Field&)) {
  return std::ranges::all_of(names, [&](const std::string& name) {
    if (!op.schema()) return false;
    const auto field = std::ranges::find(*op.schema(), name, &Field::name);
    return field != op.schema()->end() && is(*field);
  });
}

bool HasNoAxes(const Field& field) { return field.shape.empty(); }

// Changes the names into those of the op's input. False if it changes a value.
bool TraceFields(const MovableOp& op, std::vector<std::string>& names) {
  for (std::string& name : names) {
    std::optional<std::string> before = op.NameInInput(name);
    if (!before) return false;
    name = *std::move(before);
  }
  return true;
}

}  // namespace

DeferredOps::DeferredOps(const OpPtr& last, Drops drops,
                         std::vector<std::string> fields)
    : input_(last), fields_(fields) {
  std::vector<OpPtr> passed;
  for (OpPtr op = last;; op = op->inputs()[0]) {
    const auto* movable = dynamic_cast<const MovableOp*>(op.get());
    if (movable == nullptr) return;
    const std::optional<MovableOp::Mobility> mobility = movable->mobility();
    if (!mobility || mobility->drops > drops ||
        (op->schema() && !AllFieldsAre(*op, fields, HasNoAxes)) ||
        !TraceFields(*movable, fields))
      return;
    passed.push_back(op);
    const bool by_numbers =
        !fields.empty() && AllFieldsAre(op->input(), fields, IsScalarNumber);
    if (mobility->reads_files ? AllFieldsAre(op->input(), fields, HasNoAxes)
                              : mobility->costly && by_numbers) {
      input_ = op->inputs()[0];
      fields_ = fields;
      by_numbers_ = by_numbers;
      ops_.assign(passed.rbegin(), passed.rend());
    }
  }
}

Dataset DeferredOps::ApplyTo(const Dataset& stage) const {
  OpPtr last = OpOf(stage);
  for (const OpPtr& op : ops_) {
    const OpInfo info = OpInfo::Create(op->info().type, op->info().location);
    last = info.Annotating([&] {
      return dynamic_cast<const MovableOp&>(*op).CopyOnto(info, last);
    });
    last->NoteCall(op->call());
  }
  return Access::Wrap<Dataset>(std::move(last));
}

}  // namespace pipeline::internal
