#include "src/readers/index_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <thread>
#include <utility>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/readers/overview.h"
#include "src/readers/source.h"
#include "src/sharding/fingerprint.h"

namespace pipeline {
namespace internal {
namespace {

// Keeps ranks from all building the same index. It is not needed for safety,
// since an index gets its name only when it is complete.
class BuildLock {
 public:
  explicit BuildLock(const std::filesystem::path& path) {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  }
  BuildLock(const BuildLock&) = delete;
  BuildLock& operator=(const BuildLock&) = delete;
  ~BuildLock() {
    if (descriptor_ < 0) return;
    flock(descriptor_, LOCK_UN);  // A forked child may have the file open too.
    close(descriptor_);
  }

  // False if another process has it.
  bool TryTake() const {
    return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  }

 private:
  int descriptor_;
};

std::string IndexFolder() {
  for (const auto& [variable, below] : {std::pair{"INFEED_INDEX_DIR", ""},
                                        {"XDG_CACHE_HOME", "infeed/indexes"},
                                        {"HOME", ".cache/infeed/indexes"}}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && *value != '\0') return JoinPath(value, below);
  }
  return fmt::format("/tmp/infeed-indexes-{}", getuid());
}

uint64_t StampOf(const SourceOp& source) {
  uint64_t stamp = HashNames(*source.files());
  for (const FileInfo& file : *source.files()) {
    stamp = HashBytes(fmt::format("{} {}", file.size, file.version), stamp);
    if (IsRemote(file.name)) {
      stamp = HashBytes(WithoutSignature(file.name), stamp);
    }
  }
  return stamp;
}

// A file whose change could not be noticed, so that a stored index might be
// stale. Null if there is none.
const FileInfo* FileWithoutVersion(const SourceOp& source) {
  for (const FileInfo& file : *source.files()) {
    if (IsRemote(file.name) && file.size > 0 && file.version.empty())
      return &file;
  }
  return nullptr;
}

// The two places where a source's index can be.
struct IndexPlaces {
  explicit IndexPlaces(const SourceOp& source)
      : files(source.files()->size()), stamp(StampOf(source)) {
    // The compression is part of the name. An index built with the wrong one
    // holds only damage, and must not be used with the right one.
    const Compression compression = source.options().compression;
    const uint64_t name = HashBytes(
        fmt::format("{}({}) {}", source.format().Name(),
                    source.format().Settings(), CompressionName(compression)),
        HashNames(*source.files()));
    const std::string folder = source.Absolute(CommonFolder(*source.files()));
    cached = JoinPath(IndexFolder(),
                      fmt::format("{:016x}.index", HashBytes(folder, name)));
    if (!IsRemote(source.FileName(0)) && folder != "/") {
      beside = fmt::format("{}.infeed-{:016x}.index", folder, name);
    }
  }

  RecordIndex::Ptr Load(const std::string& path) const {
    return RecordIndex::Load(path, files, stamp);
  }
  RecordIndex::Ptr Find() const {
    RecordIndex::Ptr index = Load(beside);
    return index ? index : Load(cached);
  }

  uint64_t files;
  uint64_t stamp;
  std::string beside;  // Empty if the files have no folder of their own.
  std::string cached;
};

// Saves the index. Returns why that failed, or an empty string.
std::string KeepIndex(const std::string& path, const RecordIndex& index) {
  try {
    index.Save(path);
    return "";
  } catch (const Error& error) {
    return fmt::format(
        "The index could not be kept. {} Set INFEED_INDEX_DIR to a folder that "
        "can be written.",
        error.message());
  }
}

bool KeepBeside(const IndexPlaces& places, const RecordIndex& index) {
  return !places.beside.empty() && (places.Load(places.beside) ||
                                    KeepIndex(places.beside, index).empty());
}

IndexStore::Result FindOrBuild(const SourceOp& source,
                               const IndexPlaces& places,
                               const IndexOptions& options, bool beside_data) {
  const auto build = [&] {
    return RecordIndex::Decode(EncodeIndex(source, options, places.stamp),
                               places.files, places.stamp);
  };
  if (const FileInfo* file = FileWithoutVersion(source)) {
    return {build(), true,
            fmt::format("The index is not kept, since {} has no version, such "
                        "as an ETag, that would show a change.",
                        Quote(file->name))};
  }
  if (auto index = places.Find()) return {std::move(index)};
  const BuildLock lock(places.cached + ".lock");
  while (!lock.TryTake()) {
    if (options.on_progress) options.on_progress(0, source.total_bytes());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (auto index = places.Find()) return {std::move(index)};

  IndexStore::Result result = {build(), true};
  if (!beside_data || !KeepBeside(places, *result.index)) {
    result.not_kept = KeepIndex(places.cached, *result.index);
  }
  // Prefer the stored copy, since a large one is not held in memory.
  if (auto stored = places.Find()) result.index = std::move(stored);
  return result;
}

}  // namespace

std::optional<int64_t> RecordsInStoredIndex(const SourceOp& source) {
  if (FileWithoutVersion(source) != nullptr) return std::nullopt;
  const RecordIndex::Ptr index = IndexPlaces(source).Find();
  return index ? std::optional(index->records()) : std::nullopt;
}

IndexStore::Result IndexStore::Get(const IndexOptions& options,
                                   bool beside_data) {
  Result result;
  {
    // A source reads its files only as they were when it listed them.
    const std::lock_guard lock(mutex_);
    if (latest_ && !latest_->HasChanged()) result.index = latest_;
  }
  if (result.index && !beside_data) return result;
  const IndexPlaces places(*source_);
  if (!result.index)
    result = FindOrBuild(*source_, places, options, beside_data);
  if (beside_data && !result.built) KeepBeside(places, *result.index);
  const std::lock_guard lock(mutex_);
  latest_ = result.index;
  return result;
}

}  // namespace internal

IndexSummary BuildIndex(const Dataset& dataset, const IndexOptions& options) {
  IndexSummary summary;
  std::set<const internal::Op*> seen;
  for (const internal::Op* op : internal::OpOf(dataset)->Lineage()) {
    const auto* source = dynamic_cast<const internal::SourceOp*>(op);
    if (source == nullptr || !seen.insert(op).second) continue;
    const int64_t files = std::ssize(*source->files());
    summary.files += files;
    if (!source->NeedsIndex()) {
      summary.records += source->Length().value_or(0);
      continue;
    }
    const internal::IndexStore::Result result =
        source->indexes().Get(options, true);
    if (!result.not_kept.empty())
      throw Error(Code::kFailedPrecondition, result.not_kept);
    if (result.built) summary.files_indexed += files;
    summary.records += result.index->records();
    summary.index_bytes += static_cast<int64_t>(result.index->size());
  }
  if (seen.empty()) {
    internal::FailArgument(
        "There is nothing to index: {} is not read record by record from "
        "files.",
        internal::OpOf(dataset)->DataName());
  }
  return summary;
}

}  // namespace pipeline
