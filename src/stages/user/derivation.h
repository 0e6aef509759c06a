// What a Derivation does to fields, roles and records. callback.cc runs it.

#ifndef PIPELINE_STAGES_USER_DERIVATION_H_
#define PIPELINE_STAGES_USER_DERIVATION_H_

#include <algorithm>
#include <utility>

#include "pipeline/internal/callback.h"
#include "src/data/schema.h"
#include "src/engine/roles.h"

namespace pipeline::internal {

// Throws InvalidArgument if an input is missing.
inline SchemaPtr DerivedSchema(const Derivation& derivation, Schema fields) {
  for (const std::string& name : derivation.inputs) FieldIndex(fields, name);
  for (const Field& output : derivation.outputs) {
    const auto same = std::ranges::find(fields, output.name, &Field::name);
    (same == fields.end() ? fields.emplace_back() : *same) = output;
  }
  return MakeSchema(std::move(fields));
}

inline void DeriveRoles(const Derivation& derivation, Roles& roles) {
  for (const Field& output : derivation.outputs) {
    Role& role = roles.Reset(output.name);
    if (derivation.labels.empty()) continue;
    const bool is_labels = output.name == derivation.labels;
    role.padding = is_labels ? kIgnoredLabel : int64_t{0};
    if (is_labels) role.token = TokenRole::kLabels;
  }
}

inline void DeriveRecord(const Derivation& derivation, Element& record) {
  Element inputs;
  for (const std::string& name : derivation.inputs)
    inputs.Set(name, record[name]);
  for (const std::string& name : derivation.optional_inputs) {
    if (std::ranges::count(record.fields(), name, &Field::name) > 0)
      inputs.Set(name, record[name]);
  }
  const Element outputs = derivation.function(inputs);
  for (const Field& output : derivation.outputs)
    record.Set(output.name, outputs[output.name]);
}

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_USER_DERIVATION_H_
