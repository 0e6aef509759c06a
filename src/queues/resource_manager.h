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

// The resource of that name, which `fresh` becomes if there is none. It stays
// until its container is reset.
std::shared_ptr<Resource> ShareResource(ResourceKey key,
                                        std::shared_ptr<Resource> fresh);

// Lets others find `resource` for as long as it has handles. If one does, it
// stays like a shared one. Nobody chose its name, so keeping it regardless
// would be a leak.
void OfferResource(ResourceKey key, const std::shared_ptr<Resource>& resource);

// For `asker`, who wanted other attributes than `maker` gave the resource.
Error SharingConflict(const std::string& shared_name, const std::string& made,
                      const OpInfo& maker, const std::string& asked,
                      const OpInfo& asker);

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_RESOURCE_MANAGER_H_
