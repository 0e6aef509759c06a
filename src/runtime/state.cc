#include "src/runtime/state.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "src/core/fail.h"
#include "src/core/random.h"

namespace pipeline::internal {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr const char* kFormat = "infeed.Loader";
constexpr const char* kInputs = "inputs";
constexpr int kMostDepth = 1000;

// In ASCII, and short however many features there are.
std::string DescribeOp(const Op& op) {
  constexpr size_t kMostShown = 200;
  const std::string arguments = op.Arguments();
  std::string shown = arguments.substr(0, kMostShown);
  std::replace_if(
      shown.begin(), shown.end(),
      [](char c) { return static_cast<uint8_t>(c) >= 0x80; }, '?');
  if (shown != arguments) {
    shown += fmt::format("... {:016x}", HashBytes(arguments));
  }
  return fmt::format("{}({})", op.info().type, shown);
}

Json ToJson(const StageState& state) {
  Json json(state.values);
  for (const StageState& input : state.inputs) {
    json[kInputs].push_back(ToJson(input));
  }
  return json;
}

int64_t ToInteger(const Json& json) {
  if (!json.is_number_integer()) FailState("a position is not an integer");
  return json.get<int64_t>();
}

StageState FromJson(const Json& json, int depth) {
  if (!json.is_object() || depth > kMostDepth) {
    FailState("a position is not an object");
  }
  StageState state;
  for (const auto& item : json.items()) {
    if (!item.value().is_array()) FailState(Quote(item.key()) + " is no list");
    if (item.key() != kInputs) state.values[item.key()];
    for (const Json& element : item.value()) {
      if (item.key() == kInputs) {
        state.inputs.push_back(FromJson(element, depth + 1));
      } else {
        state.values[item.key()].push_back(ToInteger(element));
      }
    }
  }
  return state;
}

// Whether restoring it reads again records that a stage had already taken.
bool Rereads(const StageState& state) {
  const auto given = state.values.find("given");
  return state.values.contains("hash") ||
         (given != state.values.end() &&
          given->second != std::vector<int64_t>{0}) ||
         std::any_of(state.inputs.begin(), state.inputs.end(), Rereads);
}

void CheckQueues(const std::vector<std::string>& pipeline,
                 const StageState& position) {
  const auto is_queue = [](const std::string& op) {
    return op.starts_with("FromQueue(");
  };
  if (std::any_of(pipeline.begin(), pipeline.end(), is_queue) &&
      Rereads(position)) {
    Fail(
        Code::kFailedPrecondition,
        "The state lies inside a window or a callback's results, whose records "
        "would have to be read again, and a queue cannot give them twice.");
  }
}

void CheckPipeline(const std::vector<std::string>& saved,
                   const std::vector<std::string>& actual) {
  const auto [was, is] =
      std::mismatch(saved.begin(), saved.end(), actual.begin(), actual.end());
  if (was == saved.end() && is == actual.end()) return;
  Fail(
      Code::kFailedPrecondition,
      "The state is of {}: step {} was {}, but here is {}.",
      is != actual.end() && (is->starts_with("Read") || is->starts_with("From"))
          ? "other data"
          : "another pipeline",
      was - saved.begin() + 1, was == saved.end() ? "absent" : Quote(*was),
      is == actual.end() ? "absent" : Quote(*is));
}

}  // namespace

StateCodec::StateCodec(const Op& last, std::optional<int64_t> steps)
    : steps_(steps) {
  for (const Op* op : last.Lineage()) pipeline_.push_back(DescribeOp(*op));
  if (steps) pipeline_.push_back(fmt::format("Loader(steps={})", *steps));
}

std::string StateCodec::Encode(const LoaderState& state) const {
  Json json = {{"format", kFormat},
               {"version", kVersion},
               {"pipeline", pipeline_},
               {"epoch", state.epoch},
               {"position", ToJson(state.position)}};
  if (steps_) {
    json["round"] = state.round;
    json["step"] = state.step;
  }
  return json.dump();
}

LoaderState StateCodec::Decode(std::string_view text) const {
  try {
    const Json json = Json::parse(text);
    if (!json.is_object() || json.value("format", "") != kFormat) {
      FailArgument("This is not a Loader's state: its 'format' is not '{}'.",
                   kFormat);
    }
    if (const int64_t version = ToInteger(json.at("version"));
        version != kVersion) {
      Fail(Code::kFailedPrecondition,
           "The state has format version {}, but this release reads only {}.",
           version, kVersion);
    }
    CheckPipeline(json.at("pipeline").get<std::vector<std::string>>(),
                  pipeline_);
    const auto count = [&](const char* name, int64_t most) {
      const int64_t number = ToInteger(json.at(name));
      if (number < 0 || number > most)
        FailState(Quote(name) + " is impossible");
      return number;
    };
    StageState position = FromJson(json.at("position"), 0);
    CheckQueues(pipeline_, position);
    return {count("epoch", INT64_MAX / 2),
            count(steps_ ? "round" : "epoch", INT64_MAX / 2),
            steps_ ? count("step", *steps_) : 0, std::move(position)};
  } catch (const Json::exception& error) {
    FailState(Quote(error.what()));
  }
}

}  // namespace pipeline::internal
