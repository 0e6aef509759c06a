// The process-wide table behind <pipeline/resources.h>.

#ifndef PIPELINE_QUEUES_RESOURCE_MANAGER_H_
#define PIPELINE_QUEUES_RESOURCE_MANAGER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "src/data/op_info.h"

namespace pipeline::internal {

class Resource {
 public:
  virtual ~Resource() = default;
  // Its container was reset.
  virtual void OnReset() {}
};

struct ResourceKey {
  std::string container;
  std::string name;
  // Queues and readers do not compete for names.
  enum class Family : uint8_t { kQueue, kReader } family;

  auto operator<=>(const ResourceKey&) const = default;
};

// Throws InvalidArgument unless TensorFlow would accept both names.
void CheckResourceNames(const std::string& container,
                        const std::string& shared_name);

// Returns the resource of that name. If there is none, `fresh` becomes it. The
// table owns it until its container is reset.
std::shared_ptr<Resource> ShareResource(ResourceKey key,
                                        std::shared_ptr<Resource> fresh);

// Lists a resource whose name was generated, without owning it, which would be
// a leak. If ShareResource() finds it, the table owns it from then on.
void OfferResource(ResourceKey key, const std::shared_ptr<Resource>& resource);

// For `asker`, who wanted other attributes than `maker` gave the resource.
Error SharingConflict(const std::string& shared_name, const std::string& made,
                      const OpInfo& maker, const std::string& asked,
                      const OpInfo& asker);

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_RESOURCE_MANAGER_H_
