// The shards that `infeed convert` writes. They are made in a hidden folder,
// and get their names only when all are complete.

#ifndef PIPELINE_CLI_SHARD_SET_H_
#define PIPELINE_CLI_SHARD_SET_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/filespec.h"

namespace pipeline::cli {

class ShardSet {
 public:
  // `spec` is "folder/name", "folder/name@16" or "folder/name@16.ext". Throws
  // AlreadyExists if there are shards of that name, in any number, and they are
  // not to be replaced.
  ShardSet(const std::string& spec, bool overwrite);
  ShardSet(const ShardSet&) = delete;
  ShardSet& operator=(const ShardSet&) = delete;
  // Removes the hidden folder, and any new folder that stayed empty.
  ~ShardSet();

  // The number in the spec.
  std::optional<int32_t> count() const { return count_; }
  // The file spec that names `count` shards.
  std::string Spec(int32_t count) const;
  std::string FinalPath(int32_t shard, int32_t count) const;
  std::string TempPath(int32_t shard, int32_t count) const;
  std::string ScratchPrefix() const { return work_ / "scratch"; }

  // Throws unless the inputs are apart from the old shards, or are exactly
  // those and `may_replace`. Anything else would lose records or repeat them.
  void CheckOverlap(std::span<const FileInfo> inputs, bool may_replace) const;

  // Moves the old shards away before it moves the new ones in, so that even a
  // crash cannot leave a whole set that mixes the two. An error restores the
  // old.
  void Publish(int32_t count);

 private:
  // Removes, deepest first, those of the folders that are still empty.
  struct NewFolders {
    NewFolders() = default;
    NewFolders(const NewFolders&) = delete;
    NewFolders& operator=(const NewFolders&) = delete;
    ~NewFolders();

    std::vector<std::filesystem::path> paths;
  };

  std::vector<std::filesystem::path> OldShards() const;
  bool IsShardName(std::string_view name) const;

  std::string base_;
  std::string extension_;
  std::optional<int32_t> count_;
  bool overwrite_;
  std::filesystem::path folder_;
  NewFolders new_folders_;
  std::filesystem::path work_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SHARD_SET_H_
