// In place of the rest of this folder, in a build without it.

#include "pipeline/file_system.h"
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

}  // namespace pipeline
