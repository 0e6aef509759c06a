// One test per recorded case.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <map>

#include "tests/conformance/replay/player.h"

namespace pipeline::conformance {
namespace {

namespace fs = std::filesystem;

// With the number of cases, so that a file cut short cannot pass.
constexpr std::array<std::pair<const char*, size_t>, 6> kSuites = {{
    {"queues", 300},
    {"sharing", 82},
    {"readers", 156},
    {"sharding", 94},
    {"example", 152},
    {"batching", 76},
}};

const std::vector<Json>& CasesOf(const std::string& suite) {
  static std::map<std::string, std::vector<Json>> suites;
  std::vector<Json>& cases = suites[suite];
  if (cases.empty()) {
    std::ifstream file(fs::path(CONFORMANCE_DATA) / (suite + ".jsonl"));
    for (std::string line; std::getline(file, line);) {
      Json recorded = Json::parse(line);
      // The suite's other ops have no counterpart among the stages.
      const Json& op = recorded["steps"][0]["op"];
      if (suite != "batching" || op == "padded_batch" ||
          op == "bucket_by_sequence_length") {
        cases.push_back(std::move(recorded));
      }
    }
  }
  return cases;
}

// The same text for the same outcome.
std::string Canonical(Json outcome) {
  if (outcome.contains("multiset")) {
    std::vector<std::string> elements;
    for (const Json& element : outcome["multiset"]) {
      elements.push_back(Gives(ToTuple(element)).dump());
    }
    std::sort(elements.begin(), elements.end());
    return Json(elements).dump();
  }
  if (outcome.contains("outputs")) {
    for (Json& tensor : outcome["outputs"]) {
      if (tensor.contains("values")) tensor = ToJson(ToTensor(tensor));
    }
  }
  return outcome.dump();
}

class Replay : public ::testing::Test {
 public:
  Replay(std::string suite, const Json& recorded)
      : suite_(std::move(suite)), recorded_(&recorded) {}

 private:
  void SetUp() override {
    ASSERT_NE(mkdtemp(scratch_.data()), nullptr);
    fs::current_path(CONFORMANCE_DATA);  // File names are relative to it.
  }

  void TearDown() override {
    fs::current_path(home_);
    fs::remove_all(scratch_);
  }

  std::unique_ptr<Player> MakePlayer() const {
    if (suite_ == "sharding") return MakeShardingPlayer(scratch_);
    if (suite_ == "example") return MakeExamplePlayer(scratch_);
    if (suite_ == "batching") return MakeBatchingPlayer();
    return MakeResourcePlayer();
  }

  void TestBody() override {
    Json steps = recorded_->at("steps");
    const bool differs = ApplyDifferences(suite_, recorded_->at("name"), steps);
    ASSERT_TRUE(differs || !recorded_->contains("quirk"))
        << "differences.cc must say what is right instead of this quirk.";
    const std::unique_ptr<Player> player = MakePlayer();
    for (size_t i = 0; i < steps.size(); ++i) {
      Json outcome;
      std::string message;
      try {
        outcome = player->Play(steps[i]);
      } catch (const Error& error) {
        outcome = Fails(error.code());
        message = error.what();
        // That would be mistaken for the end, which is never an exception.
        ASSERT_NE(error.code(), Code::kOutOfRange) << message;
      }
      ASSERT_EQ(Canonical(outcome), Canonical(steps[i].at("expect")))
          << "Step " << i << ": " << steps[i].dump() << "\n"
          << message;
    }
  }

  std::string suite_;
  const Json* recorded_;
  fs::path home_ = fs::current_path();
  std::string scratch_ = fs::absolute(::testing::TempDir() + "replay-XXXXXX");
};

TEST(Recordings, AreWhole) {
  for (const auto& [suite, count] : kSuites) {
    EXPECT_EQ(CasesOf(suite).size(), count) << suite;
  }
}

TEST(Differences, EachChangesARecordedCase) {
  for (const auto& [suite, count] : kSuites) {
    size_t changed = 0;
    for (const Json& recorded : CasesOf(suite)) {
      Json steps = recorded.at("steps");
      if (ApplyDifferences(suite, recorded.at("name"), steps) &&
          steps != recorded.at("steps")) {
        ++changed;
      }
    }
    EXPECT_EQ(changed, CountDifferences(suite)) << suite;
  }
}

void RegisterCases() {
  for (const auto& entry : kSuites) {
    const char* suite = entry.first;
    for (const Json& recorded : CasesOf(suite)) {
      const std::string name = recorded.at("name");
      ::testing::RegisterTest(suite, name.c_str(), nullptr, nullptr, __FILE__,
                              __LINE__, [suite, &recorded]() -> Replay* {
                                return new Replay(suite, recorded);
                              });
    }
  }
}

}  // namespace
}  // namespace pipeline::conformance

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  pipeline::conformance::RegisterCases();
  return RUN_ALL_TESTS();
}
