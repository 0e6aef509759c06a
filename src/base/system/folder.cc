#include "src/base/system/folder.h"

#include <cerrno>
#include <memory>
#include <string_view>

namespace pipeline::internal {

bool ForEachEntry(const char* folder,
                  const std::function<void(const dirent&)>& use) {
  std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder), closedir);
  if (!listing) return false;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(listing.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") use(*entry);
  }
  const int failure = errno;
  listing.reset();
  errno = failure;
  return failure == 0;
}

}  // namespace pipeline::internal
