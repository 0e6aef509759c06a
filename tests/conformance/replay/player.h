// A Player runs the steps of one case through the public API.

#ifndef PIPELINE_TESTS_CONFORMANCE_REPLAY_PLAYER_H_
#define PIPELINE_TESTS_CONFORMANCE_REPLAY_PLAYER_H_

#include <filesystem>
#include <memory>
#include <string>

#include "tests/conformance/replay/json.h"

namespace pipeline::conformance {

class Player {
 public:
  virtual ~Player() = default;
  // What happened, in the form of the step's "expect". An Error that it throws
  // is an outcome too; any other exception fails the test.
  virtual Json Play(const Json& step) = 0;
};

// The queues, sharing and readers suites.
std::unique_ptr<Player> MakeResourcePlayer();
std::unique_ptr<Player> MakeBatchingPlayer();
// These may write to `scratch`, an empty folder.
std::unique_ptr<Player> MakeShardingPlayer(
    const std::filesystem::path& scratch);
std::unique_ptr<Player> MakeExamplePlayer(const std::filesystem::path& scratch);

// Rewrites `steps` to say what this library does, where that is knowingly not
// what TensorFlow did. False if the case is not among those.
bool ApplyDifferences(const std::string& suite, const std::string& name,
                      Json& steps);
// How many cases of the suite it rewrites.
size_t CountDifferences(const std::string& suite);

}  // namespace pipeline::conformance

#endif  // PIPELINE_TESTS_CONFORMANCE_REPLAY_PLAYER_H_
