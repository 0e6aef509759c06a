#include "src/sharding/fingerprint.h"

#include <algorithm>
#include <unordered_map>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/url.h"

namespace pipeline::internal {

std::string CommonFolder(const std::vector<FileInfo>& files) {
  std::string common = RedactUrl(files[0].name);
  for (const FileInfo& file : files) {
    const std::string name = RedactUrl(file.name);
    common.erase(
        std::mismatch(common.begin(), common.end(), name.begin(), name.end())
            .first,
        common.end());
  }
  return common.substr(0, common.rfind('/') + 1);
}

uint64_t HashNames(const std::vector<FileInfo>& files) {
  const size_t folder = CommonFolder(files).size();
  // A query may be a token that changes, so it counts only where nothing else
  // tells two files apart.
  std::unordered_map<std::string, int> uses;
  for (const FileInfo& file : files) {
    if (IsRemote(file.name)) ++uses[RedactUrl(file.name)];
  }
  uint64_t hash = 0;
  for (const FileInfo& file : files) {
    std::string name = RedactUrl(file.name);
    if (IsRemote(name) && uses[name] > 1) name = WithoutSignature(file.name);
    hash = HashBytes(name.substr(folder), hash);
  }
  return hash;
}

std::string DescribeFiles(const std::vector<FileInfo>& files) {
  uint64_t sizes = 0;
  int64_t bytes = 0;
  for (const FileInfo& file : files) {
    sizes = Hash({sizes, static_cast<uint64_t>(file.size)});
    bytes += file.size;
  }
  return fmt::format("files={}, bytes={}, names={:016x}, sizes={:016x}",
                     files.size(), bytes, HashNames(files), sizes);
}

}  // namespace pipeline::internal
