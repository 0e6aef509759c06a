// Linked into the Python module, where it takes the place of libcurl_linked.cc
// and loads that from beside the module.

#include <dlfcn.h>

#include <atomic>
#include <string>

#include "pipeline/error.h"
#include "src/remote/libcurl.h"

namespace pipeline::internal {

const Libcurl& Curl() {
  // Loading twice does no harm, and a fork could leave a lock held.
  static constinit std::atomic<const Libcurl*> loaded = nullptr;
  if (const Libcurl* table = loaded.load()) return *table;
  Dl_info module{};
  std::string path = dladdr(&loaded, &module) != 0 ? module.dli_fname : "";
  path.erase(path.rfind('/') + 1).append("_libcurl.so");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto* table = static_cast<const Libcurl*>(
      library != nullptr ? dlsym(library, "kInfeedLibcurl") : nullptr);
  if (table == nullptr) {
    const char* reason = dlerror();
    throw Error(Code::kFailedPrecondition,
                std::string("HTTP and S3 need libcurl, which did not load: ")
                    .append(reason != nullptr ? reason : path));
  }
  loaded.store(table);
  return *table;
}

}  // namespace pipeline::internal
