// Caches what an op computes from its input's fields. It is computed when the
// Dataset is built or, if a callback decides the fields, when rows arrive.

#ifndef PIPELINE_ENGINE_PER_SCHEMA_H_
#define PIPELINE_ENGINE_PER_SCHEMA_H_

#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "src/base/system/process.h"
#include "src/data/block.h"

namespace pipeline::internal {

// Thread-safe.
template <typename T>
class PerSchema {
 public:
  using Make = std::function<std::shared_ptr<const T>(const Schema&)>;

  // `schema` is null if it is not known yet.
  PerSchema(const SchemaPtr& schema, Make make)
      : make_(std::move(make)), known_(schema ? make_(*schema) : nullptr) {}

  // Null if the schema was not known.
  const T* known() const { return known_.get(); }

  // Throws what `make` does.
  std::shared_ptr<const T> For(const SchemaPtr& schema) const {
    if (known_) return known_;
    {
      const std::lock_guard lock(ProcessMutex());
      if (latest_.first == schema) return latest_.second;
    }
    std::shared_ptr<const T> made = make_(*schema);
    std::pair replaced(schema, made);
    const std::lock_guard lock(ProcessMutex());
    latest_.swap(replaced);
    return made;
  }

 private:
  Make make_;
  std::shared_ptr<const T> known_;
  mutable std::pair<SchemaPtr, std::shared_ptr<const T>> latest_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_PER_SCHEMA_H_
