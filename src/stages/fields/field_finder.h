// Finds many fields of one schema, which must outlive it.

#ifndef PIPELINE_STAGES_FIELDS_FIELD_FINDER_H_
#define PIPELINE_STAGES_FIELDS_FIELD_FINDER_H_

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "pipeline/batching.h"
#include "src/data/schema.h"

namespace pipeline::internal {

class FieldFinder {
 public:
  explicit FieldFinder(const Schema& fields) : fields_(&fields) {
    for (size_t i = 0; i < fields.size(); ++i) indices_[fields[i].name] = i;
  }

  // As FieldIndex(), which words the error.
  size_t Index(const std::string& name) const {
    const auto found = indices_.find(name);
    return found != indices_.end() ? found->second : FieldIndex(*fields_, name);
  }
  // Where a ragged field's shapes are, which go wherever it goes.
  std::optional<size_t> ShapesIndex(const std::string& name) const {
    const auto found = indices_.find(name + std::string(kShapesSuffix));
    if (found == indices_.end()) return std::nullopt;
    return found->second;
  }

 private:
  const Schema* fields_;
  std::unordered_map<std::string_view, size_t> indices_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_FIELDS_FIELD_FINDER_H_
