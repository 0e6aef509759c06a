// Steps that name and find files.

#include <fstream>
#include <type_traits>

#include "pipeline/filespec.h"
#include "tests/conformance/replay/player.h"

namespace pipeline::conformance {
namespace {

namespace fs = std::filesystem;

// name/basename_not_scalar does not compile in C++. Its steps get their error
// from Tensor::scalar(), as would a user who had the name in a tensor.
static_assert(!std::is_invocable_v<decltype(ShardedFilename),
                                   std::vector<std::string>, int, int>);
static_assert(!std::is_invocable_v<decltype(ShardedFilespec),
                                   std::vector<std::string>, int>);

class ShardingPlayer : public Player {
 public:
  explicit ShardingPlayer(const fs::path& scratch) {
    fs::current_path(scratch);
  }

  Json Play(const Json& step) override {
    if (step.at("op") == "make_tree") {
      for (const Json& entry : step.at("tree")) {
        const fs::path path = "./" + entry.get<std::string>();
        fs::create_directories(path.parent_path());
        if (path.has_filename()) std::ofstream{path};
      }
      return Gives();
    }
    if (step.at("op") == "matching_files") {
      const Tensor tensor = ToTensor(step.at("pattern"));
      const auto views = tensor.flat<std::string_view>();
      const std::vector<std::string> patterns(views.begin(), views.end());
      return Gives(Tuple{Tensor::Of(MatchingFiles(patterns))});
    }
    const Tensor tensor = ToTensor(step.at("basename"));
    const auto basename = tensor.scalar<std::string_view>();
    const int32_t count = step.at("num_shards");
    return Gives(Tuple{
        Tensor::Of(step.at("op") == "sharded_filespec"
                       ? ShardedFilespec(basename, count)
                       : ShardedFilename(basename, step.at("shard"), count))});
  }
};

}  // namespace

std::unique_ptr<Player> MakeShardingPlayer(const fs::path& scratch) {
  return std::make_unique<ShardingPlayer>(scratch);
}

}  // namespace pipeline::conformance
