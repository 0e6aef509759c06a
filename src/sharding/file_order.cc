#include "src/sharding/file_order.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "src/core/fail.h"
#include "src/core/random.h"

namespace pipeline::internal {
namespace {

size_t CommonFolderLength(const std::vector<FileInfo>& files) {
  std::string_view common = files[0].name;
  for (const FileInfo& file : files) {
    const auto differs = std::mismatch(common.begin(), common.end(),
                                       file.name.begin(), file.name.end());
    common = {common.begin(), differs.first};
  }
  return common.rfind('/') + 1;  // 0 if there is none.
}

}  // namespace

std::vector<int64_t> FileOrder(size_t count, std::optional<uint64_t> key) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; key && i < count; ++i) {
    std::swap(order[i], order[i + RandomBelow(*key, i, count - i)]);
  }
  return order;
}

std::string DescribeFiles(const std::vector<FileInfo>& files) {
  const size_t folder = CommonFolderLength(files);
  uint64_t names = 0;
  uint64_t sizes = 0;
  int64_t bytes = 0;
  for (const FileInfo& file : files) {
    const std::string_view name = file.name;
    names = HashBytes(name.substr(folder), names);
    sizes = Hash({sizes, static_cast<uint64_t>(file.size)});
    bytes += file.size;
  }
  return fmt::format("files={}, bytes={}, names={:016x}, sizes={:016x}",
                     files.size(), bytes, names, sizes);
}

}  // namespace pipeline::internal
