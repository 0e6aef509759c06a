#include "src/queues/resource_manager.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "pipeline/resources.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/system/process.h"

namespace pipeline {
namespace internal {
namespace {

struct Entry {
  std::weak_ptr<Resource> resource;
  std::shared_ptr<Resource> kept;
};

struct ResourceTable {
  std::map<ResourceKey, Entry> entries;
  size_t sweep_at = 64;
};

// Needs ProcessMutex(). Never destroyed: threads may use it during exit.
ResourceTable& GetResourceTable() {
  static auto& table = *new ResourceTable;
  return table;
}

std::string ContainerOrDefault(std::string_view container) {
  return std::string(container.empty() ? "localhost" : container);
}

bool IsContainerName(std::string_view name) {
  const auto allowed = [](char c) {
    return IsAsciiAlnum(c) || c == '.' || c == '-' || c == '/';
  };
  return !name.starts_with('-') && !name.starts_with('/') &&
         std::ranges::all_of(name, allowed);
}

}  // namespace

void CheckResourceNames(const std::string& container,
                        const std::string& shared_name) {
  if (!IsContainerName(container)) {
    FailArgument(
        "The container {} may hold only letters, digits, dots and, after the "
        "first character, dashes and slashes.",
        Quote(container));
  }
  if (shared_name.starts_with('_')) {
    FailArgument("The shared name {} may not begin with an underscore.",
                 Quote(shared_name));
  }
}

std::shared_ptr<Resource> ShareResource(ResourceKey key,
                                        std::shared_ptr<Resource> fresh) {
  key.container = ContainerOrDefault(key.container);
  const std::lock_guard lock(ProcessMutex());
  Entry& entry = GetResourceTable().entries[key];
  entry.kept = entry.resource.lock();
  if (!entry.kept) entry.resource = entry.kept = std::move(fresh);
  return entry.kept;
}

void OfferResource(ResourceKey key, const std::shared_ptr<Resource>& resource) {
  key.container = ContainerOrDefault(key.container);
  const std::lock_guard lock(ProcessMutex());
  ResourceTable& table = GetResourceTable();
  if (table.entries.size() >= table.sweep_at) {
    std::erase_if(table.entries, [](const auto& item) {
      return item.second.resource.expired();
    });
    table.sweep_at = 2 * table.entries.size() + 64;
  }
  table.entries.try_emplace(std::move(key), Entry{resource, nullptr});
}

Error SharingConflict(const std::string& shared_name, const std::string& made,
                      const OpInfo& maker, const std::string& asked,
                      const OpInfo& asker) {
  return asker.Annotate(Error(
      Code::kInvalidArgument,
      fmt::format("The shared name {} belongs to a {}, made at {}:{}, but this "
                  "asks for a {}.",
                  Quote(shared_name), made, maker.location.file,
                  maker.location.line, asked)));
}

}  // namespace internal

void ResetContainer(std::string_view container) {
  const std::string name = internal::ContainerOrDefault(container);
  std::vector<std::shared_ptr<internal::Resource>> forgotten;
  {
    const std::lock_guard lock(internal::ProcessMutex());
    std::erase_if(internal::GetResourceTable().entries, [&](const auto& item) {
      if (item.first.container != name) return false;
      if (item.second.kept) forgotten.push_back(item.second.kept);
      return true;
    });
  }
  for (const auto& resource : forgotten) resource->OnReset();
}

std::vector<std::string> ListContainer(std::string_view container) {
  const std::string name = internal::ContainerOrDefault(container);
  std::vector<std::string> names;
  const std::lock_guard lock(internal::ProcessMutex());
  for (const auto& [key, entry] : internal::GetResourceTable().entries) {
    if (key.container == name && !entry.resource.expired()) {
      names.push_back(key.name);
    }
  }
  return names;
}

}  // namespace pipeline
