// In place of the rest of this folder, in a build without it.

#include "pipeline/file_system.h"
#include "pipeline/stores.h"
#include "src/base/fail.h"

namespace pipeline {

std::shared_ptr<FileSystem> HttpFileSystem(const HttpOptions& /*options*/) {
  internal::Fail(
      Code::kFailedPrecondition,
      "This build of infeed cannot read HTTP or S3. Install libcurl, "
      "Boost, libsodium, pugixml and inih, and build it with "
      "-Dremote=enabled.");
}

std::shared_ptr<FileSystem> S3FileSystem(const S3Options& options) {
  return HttpFileSystem(options.http);
}

// NOLINTBEGIN(performance-unnecessary-value-param): as in the header.
std::shared_ptr<FileSystem> S3FileSystem(const S3Options& options,
                                         std::function<S3Keys()> /*keys*/) {
  return HttpFileSystem(options.http);
}

void SetS3RoleKeys(std::function<S3Keys(const S3Role&)> /*keys*/) {}
// NOLINTEND(performance-unnecessary-value-param)

std::shared_ptr<FileSystem> HubFileSystem(const HubOptions& options) {
  return HttpFileSystem(options.http);
}

}  // namespace pipeline
