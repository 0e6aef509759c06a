#include "cli/shard_set.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "cli/messages.h"
#include "pipeline/filespec.h"

namespace pipeline::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailWith(int number, std::string_view verb,
                           const fs::path& path) {
  Code code = Code::kFailedPrecondition;
  if (number == EEXIST) code = Code::kAlreadyExists;
  if (number == ENOSPC || number == EDQUOT) code = Code::kResourceExhausted;
  if (number == EACCES || number == EPERM || number == EROFS) {
    code = Code::kPermissionDenied;
  }
  throw Error(code, fmt::format("Cannot {} '{}': {}.", verb, path.string(),
                                std::generic_category().message(number)));
}

// Never replaces another file. Returns 0 or errno.
int MoveFile(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(),
                RENAME_NOREPLACE) == 0) {
    return 0;
  }
  if (errno != EINVAL && errno != ENOSYS) return errno;
  // Network file systems lack that flag.
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(to, ignored))) return EEXIST;
  return std::rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
}

// The same by whatever path or link the file is reached.
using FileId = std::pair<dev_t, ino_t>;

std::optional<FileId> IdOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

bool TakeText(std::string_view& name, std::string_view text) {
  if (!name.starts_with(text)) return false;
  name.remove_prefix(text.size());
  return true;
}

bool TakeShardNumber(std::string_view& name) {
  const size_t digits =
      std::min(name.find_first_not_of("0123456789"), name.size());
  name.remove_prefix(digits);
  return digits >= 5;
}

}  // namespace

ShardSet::ShardSet(const std::string& spec, bool overwrite)
    : base_(spec), overwrite_(overwrite) {
  if (spec.find("://") != std::string::npos) {
    throw UsageError("--output must be a local path, not a URL.");
  }
  const size_t at = spec.rfind('@');
  if (at != std::string::npos && spec.find('/', at) == std::string::npos) {
    const size_t dot = std::min(spec.find('.', at), spec.size());
    base_.resize(at);
    extension_ = spec.substr(dot);
    int32_t count = 0;
    const char* last = spec.data() + dot;
    const char* end = std::from_chars(spec.data() + at + 1, last, count).ptr;
    if (end != last || (count < 1 && dot > at + 1)) {
      throw UsageError(fmt::format(
          "--output: what follows the @ in '{}' is no number of shards.",
          spec));
    }
    if (count > 0) count_ = count;
  }
  const std::string name = fs::path(base_).filename();
  std::error_code error;
  if (name.empty() || (base_ == spec && fs::is_directory(base_, error))) {
    throw UsageError(fmt::format(
        "--output needs a name for the shards after the folder, as in '{}'.",
        (fs::path(base_) / "train").string()));
  }
  folder_ = fs::path(base_).parent_path();
  if (folder_.empty()) folder_ = ".";
  for (fs::path path = folder_;
       path.has_relative_path() && !fs::exists(fs::symlink_status(path, error));
       path = path.parent_path()) {
    // Past a "..", a path may name a folder that was there before.
    if (path.filename() == "..") new_folders_.paths.clear();
    new_folders_.paths.push_back(path);
  }
  fs::create_directories(folder_, error);
  if (error) FailWith(error.value(), "create the folder", folder_);
  OldShards();
  std::string work = folder_ / ("." + name.substr(0, 100) + ".partial-XXXXXX");
  if (mkdtemp(work.data()) == nullptr) FailWith(errno, "write in", folder_);
  work_ = work;
}

ShardSet::NewFolders::~NewFolders() {
  for (const fs::path& path : paths) rmdir(path.c_str());
}

ShardSet::~ShardSet() {
  std::error_code ignored;
  if (!work_.empty()) fs::remove_all(work_, ignored);
}

std::string ShardSet::Spec(int32_t count) const {
  return fmt::format("{}@{}{}", base_, count, extension_);
}

std::string ShardSet::FinalPath(int32_t shard, int32_t count) const {
  return ShardedFilename(base_, shard, count) + extension_;
}

std::string ShardSet::TempPath(int32_t shard, int32_t count) const {
  return work_ / fs::path(FinalPath(shard, count)).filename();
}

bool ShardSet::IsShardName(std::string_view name) const {
  return TakeText(name, fs::path(base_).filename().string() + "-") &&
         TakeShardNumber(name) && TakeText(name, "-of-") &&
         TakeShardNumber(name) && name == extension_;
}

std::vector<fs::path> ShardSet::OldShards() const {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (!IsShardName(entry.path().filename().string())) continue;
    if (entry.is_directory()) FailWith(EISDIR, "replace", entry.path());
    paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  if (!paths.empty() && !overwrite_) {
    throw Error(Code::kAlreadyExists,
                fmt::format("'{}' exists. Choose another --output, or give "
                            "--overwrite to replace all shards of that name.",
                            paths[0].string()));
  }
  return paths;
}

void ShardSet::CheckOverlap(std::span<const FileInfo> inputs,
                            bool may_replace) const {
  std::map<FileId, std::string> old;
  for (const fs::path& path : OldShards()) {
    if (const auto id = IdOf(path)) old[*id] = path;
  }
  if (old.empty()) return;
  std::set<FileId> read;
  std::string shared;
  std::string problem;
  for (const FileInfo& input : inputs) {
    const std::optional<FileId> id = IdOf(input.name);
    if (id && old.contains(*id)) {
      read.insert(*id);
      shared = input.name;
    } else {
      problem =
          fmt::format("'{}' is not, so its records may be in them already",
                      RedactUrl(input.name));
    }
  }
  if (read.empty()) return;
  if (!may_replace) problem = "it is not read as TFRecord";
  for (const auto& [id, path] : old) {
    if (read.contains(id)) continue;
    problem = fmt::format("'{}' would be deleted unread", path);
  }
  if (problem.empty()) return;
  throw Error(Code::kFailedPrecondition,
              fmt::format("The input '{}' is among the shards to be replaced, "
                          "but {}. Choose another --output.",
                          shared, problem));
}

void ShardSet::Publish(int32_t count) {
  std::vector<std::pair<fs::path, fs::path>> moves;
  for (const fs::path& old : OldShards()) {
    moves.emplace_back(old, work_ / ("old." + old.filename().string()));
  }
  for (int32_t shard = 0; shard < count; ++shard) {
    moves.emplace_back(TempPath(shard, count), FinalPath(shard, count));
  }
  for (size_t i = 0; i < moves.size(); ++i) {
    const int error = MoveFile(moves[i].first, moves[i].second);
    if (error == 0) continue;
    const fs::path work = work_;
    for (size_t j = i; j-- > 0;) {
      if (MoveFile(moves[j].second, moves[j].first) != 0) work_.clear();
    }
    if (work_.empty())
      PrintError(fmt::format("Shards remain in '{}'.", work.string()));
    FailWith(error, "move a shard to", moves[i].second);
  }
}

}  // namespace pipeline::cli
