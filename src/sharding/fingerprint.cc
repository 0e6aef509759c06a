#include "src/sharding/fingerprint.h"

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>

#include "pipeline/error.h"
#include "src/base/content_sample.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"
#include "src/io/hub/hub_url.h"
#include "src/io/io_threads.h"

namespace pipeline::internal {
namespace {

constexpr int64_t kSampledFiles = 4;
constexpr int64_t kSpotBytes = 1024;
// From a server that ignores ranges, all that precedes a spot must come too.
constexpr int64_t kSampledSpan = int64_t{2} << 20;

// RedactUrl(), but it copies only what may be a URL, into `scratch`.
std::string_view Redacted(const std::string& name, std::string& scratch) {
  if (name.find(':') == std::string::npos) return name;
  return scratch = RedactUrl(name);
}

struct SampledFile {
  FileInfo info;
  std::shared_ptr<FileSystem> store;  // Null if it is local.
  // Nothing for a spot that cannot be read, which the pass will report.
  std::array<std::optional<uint64_t>, kSpotsPerSample> hashes{};

  // Reads the middle of one of the span's equal parts. It bypasses the disk
  // cache, which would fetch a whole block.
  void ReadSpot(int64_t spot, const std::stop_token& stop) {
    // The commit tells what it holds, and reading would cost a resolution.
    if (!PinnedCommit(info.name).empty()) return;
    const int64_t span = std::min(info.size, kSampledSpan);
    const int64_t begin = span * spot / kSpotsPerSample;
    const int64_t part = span * (spot + 1) / kSpotsPerSample - begin;
    std::string bytes(std::min(part, kSpotBytes), '\0');
    const int64_t offset = begin + (part - std::ssize(bytes)) / 2;
    try {
      if (store) {
        ReadFully(*store, info, offset, bytes, stop);
      } else {
        bytes.resize(InputFile(info).ReadAt(offset, bytes));
      }
      hashes.at(spot) = HashBytes(bytes);
    } catch (const Error&) {
      hashes.at(spot).reset();
    }
  }
};

}  // namespace

std::string CommonFolder(const std::vector<FileInfo>& files) {
  std::string common = RedactUrl(files[0].name);
  std::string scratch;
  for (const FileInfo& file : files) {
    const std::string_view name = Redacted(file.name, scratch);
    if (name.starts_with(common)) continue;
    common.erase(std::ranges::mismatch(common, name).in1, common.end());
  }
  return std::string(FolderPart(common));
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
  std::string scratch;
  for (const FileInfo& file : files) {
    std::string_view name = Redacted(file.name, scratch);
    if (IsRemote(name) && uses[scratch] > 1)
      name = scratch = WithoutSignature(file.name);
    hash = HashBytes(name.substr(folder), hash);
  }
  return hash;
}

std::string DescribeRevisions(const std::vector<FileInfo>& files) {
  std::set<std::string> commits;
  for (const FileInfo& file : files) {
    if (IsHubUrl(file.name)) commits.insert(PinnedCommit(file.name));
  }
  std::string revisions;
  for (const std::string& commit : commits) {
    if (!commit.empty()) revisions += fmt::format("revision={}, ", commit);
  }
  return revisions;
}

std::string DescribeFiles(const std::vector<FileInfo>& files) {
  uint64_t sizes = 0;
  int64_t bytes = 0;
  for (const FileInfo& file : files) {
    sizes = Hash({sizes, static_cast<uint64_t>(file.size)});
    bytes += file.size;
  }
  return fmt::format("{}files={}, bytes={}, names={:016x}, sizes={:016x}",
                     DescribeRevisions(files), files.size(), bytes,
                     HashNames(files), sizes);
}

std::vector<int64_t> SampleContents(
    int64_t files, const std::function<FileInfo(int64_t)>& locate) {
  const int64_t count = std::min(files, kSampledFiles);
  const auto sampled = std::make_shared<std::vector<SampledFile>>();
  bool remote = false;
  for (int64_t i = 0; i < count; ++i) {
    FileInfo info = locate(i * (files - 1) / std::max<int64_t>(count - 1, 1));
    const auto store = IsRemote(info.name) ? FileSystemFor(info.name) : nullptr;
    remote = remote || store;
    sampled->push_back({std::move(info), store});
  }
  const auto read = [sampled](size_t spot, const std::stop_token& stop) {
    (*sampled)[spot / kSpotsPerSample].ReadSpot(
        static_cast<int64_t>(spot % kSpotsPerSample), stop);
  };
  const size_t spots = count * kSpotsPerSample;
  if (remote) {
    RunAllOnIoThreads(spots, spots, read);
  } else {
    for (size_t spot = 0; spot < spots; ++spot) read(spot, {});
  }
  std::vector<int64_t> samples;
  for (const SampledFile& file : *sampled)
    samples.push_back(PackSample(file.hashes));
  return samples;
}

}  // namespace pipeline::internal
