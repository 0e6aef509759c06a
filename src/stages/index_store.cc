#include "src/stages/index_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "pipeline/files.h"
#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/io/mapped_file.h"
#include "src/sharding/fingerprint.h"
#include "src/stages/source.h"

namespace pipeline {
namespace internal {
namespace {

// Only spares ranks from all doing the same work. Without it they are still
// safe, since an index gets its name when it is complete.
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

std::filesystem::path IndexFolder() {
  for (const auto& [variable, below] : {std::pair{"INFEED_INDEX_DIR", ""},
                                        {"XDG_CACHE_HOME", "infeed/indexes"},
                                        {"HOME", ".cache/infeed/indexes"}}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && *value != '\0')
      return std::filesystem::path(value) / below;
  }
  return fmt::format("/tmp/infeed-indexes-{}", getuid());
}

uint64_t StampOf(const SourceOp& source) {
  uint64_t stamp = HashNames(*source.files());
  for (int64_t file = 0; file < std::ssize(*source.files()); ++file) {
    const InputFile input(source.Info(file));
    stamp =
        HashBytes(fmt::format("{} {}", input.size(), input.version()), stamp);
  }
  return stamp;
}

}  // namespace

IndexStore::Result IndexStore::Get(const IndexOptions& options,
                                   bool beside_data) {
  const uint64_t stamp =
      source_->info().Blaming([&] { return StampOf(*source_); });
  {
    const std::lock_guard lock(mutex_);
    if (latest_ && latest_->stamp() == stamp) return {latest_};
  }
  Result result = FindOrBuild(options, beside_data, stamp);
  const std::lock_guard lock(mutex_);
  latest_ = result.index;
  return result;
}

IndexStore::Result IndexStore::FindOrBuild(const IndexOptions& options,
                                           bool beside_data,
                                           uint64_t stamp) const {
  const std::vector<FileInfo>& files = *source_->files();
  const Format& format = source_->format();
  const uint64_t name =
      HashBytes(fmt::format("{}({}) {}", format.Name(), format.Settings(),
                            source_->StoredAs()),
                HashNames(files));
  const std::string folder = source_->Absolute(CommonFolder(files));
  const std::string cached =
      IndexFolder() / fmt::format("{:016x}.index", HashBytes(folder, name));
  std::vector<std::string> paths = {cached};
  if (!IsRemote(files[0].name)) {
    paths.insert(paths.begin(),
                 fmt::format("{}.infeed-{:016x}.index", folder, name));
  }

  const auto decode = [&](std::string_view bytes,
                          std::shared_ptr<const void> owner) {
    auto index =
        RecordIndex::Decode(bytes, std::move(owner), files.size(), stamp);
    return index ? std::make_shared<const RecordIndex>(*std::move(index))
                 : nullptr;
  };
  const auto find = [&]() -> std::shared_ptr<const RecordIndex> {
    for (const std::string& path : paths) {
      const auto mapped = std::make_shared<const MappedFile>(path);
      if (auto index = decode(mapped->bytes(), mapped)) return index;
    }
    return nullptr;
  };
  if (auto index = find()) return {std::move(index)};

  const BuildLock lock(cached + ".lock");
  while (!lock.TryTake()) {
    if (options.on_progress) options.on_progress(0, source_->total_bytes());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (auto index = find()) return {std::move(index)};

  const auto bytes = std::make_shared<const std::string>(
      EncodeIndex(*source_, options, stamp));
  std::string not_kept;
  for (const std::string& path : paths) {
    if (path != cached && !beside_data) continue;
    try {
      WriteFile(path, *bytes);
      if (auto index = find()) return {std::move(index), true};
    } catch (const Error& error) {
      not_kept = fmt::format(
          "The index could not be kept. {} Set INFEED_INDEX_DIR to a folder "
          "that can be written.",
          error.message());
    }
  }
  return {decode(*bytes, bytes), true, not_kept};
}

}  // namespace internal

IndexSummary BuildIndex(const Dataset& dataset, const IndexOptions& options) {
  IndexSummary summary;
  std::set<const internal::Op*> seen;
  for (const internal::Op* op : dataset.op()->Lineage()) {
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
    summary.index_bytes += static_cast<int64_t>(result.index->byte_size());
  }
  if (seen.empty()) {
    internal::FailArgument(
        "There is nothing to index: {} is not read record by record from "
        "files.",
        dataset.op()->DataName());
  }
  return summary;
}

}  // namespace pipeline
