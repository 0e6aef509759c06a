#include "src/loader/state.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <new>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/base/text.h"
#include "src/engine/resume/old_rules.h"
#include "src/loader/mix_changes.h"

namespace pipeline::internal {
namespace {

// simdjson's tree allocates nothing in its destructor. One that did could end a
// process that is short of memory.
using Json = simdjson::dom::element;

constexpr int kVersion = 2;
constexpr const char* kFormat = "infeed.Loader";
constexpr const char* kInputs = "inputs";
constexpr size_t kMaxDepth = 1000;

std::string JoinNumbers(const std::vector<int64_t>& numbers) {
  std::string text;
  for (const int64_t number : numbers) {
    if (!text.empty()) text += ',';
    text += std::to_string(number);
  }
  return text;
}

std::string PositionJson(const StageState& state) {
  std::map<std::string, std::string> lists;
  for (const auto& [name, numbers] : state.values) {
    lists[name] = JoinNumbers(numbers);
  }
  for (const StageState& input : state.inputs) {
    std::string& list = lists[kInputs];
    if (!list.empty()) list += ',';
    list += PositionJson(input);
  }
  std::string json = "{";
  for (const auto& [name, list] : lists) {
    json += fmt::format("{}\"{}\":[{}]", json == "{" ? "" : ",", name, list);
  }
  return json + "}";
}

Json Member(Json object, const char* name) {
  Json member;
  if (object[name].get(member) != simdjson::SUCCESS) {
    FailState("it has no " + Quote(name));
  }
  return member;
}

int64_t ToInteger(Json json) {
  if (!json.is_int64()) FailState("a position is not an integer");
  return json.get_int64();
}

std::vector<int64_t> ToIntegers(Json json) {
  std::vector<int64_t> numbers;
  for (const Json element : json.get_array())
    numbers.push_back(ToInteger(element));
  return numbers;
}

StageState FromJson(Json json) {
  if (!json.is_object()) FailState("a position is not an object");
  StageState state;
  for (const auto [key, list] : json.get_object()) {
    if (!list.is_array()) FailState(Quote(key) + " is no list");
    if (key == kInputs) {
      for (const Json input : list.get_array())
        state.inputs.push_back(FromJson(input));
    } else {
      state.values[std::string(key)] = ToIntegers(list);
    }
  }
  return state;
}

std::vector<std::string> ToStrings(Json json) {
  std::vector<std::string> strings;
  for (const Json element : json.get_array()) {
    strings.emplace_back(std::string_view{element});
  }
  return strings;
}

}  // namespace

std::string DescribeOp(const Op& op) {
  constexpr size_t kMaxShown = 200;
  const std::string arguments = op.Arguments();
  std::string shown = arguments.substr(0, kMaxShown);
  std::ranges::replace_if(
      shown, [](char c) { return static_cast<uint8_t>(c) >= 0x80; }, '?');
  if (shown != arguments) {
    shown += fmt::format("... {:016x}", HashBytes(arguments));
  }
  return fmt::format("{}({})", op.info().type, shown);
}

StateCodec::StateCodec(const Op& last, std::optional<int64_t> steps)
    : last_(&last),
      ops_(last.Lineage()),
      shard_(last.traits().sharding.shard),
      steps_(steps) {
  if (const auto shard = std::ranges::find_if(ops_, IsShard);
      shard != ops_.end())
    shard_step_ = DescribeOp(**shard);
  std::erase_if(ops_, [this](const Op* op) {
    return IsShard(op) && op->shard() != shard_;  // It divides nothing.
  });
  for (const Op* op : ops_) {
    pipeline_.push_back(DescribeOp(*op));
    for (const int64_t sample : op->traits().source.content_sample)
      samples_.push_back(sample);
    if (!IsMix(*op)) continue;
    mixes_.push_back(op);
    if (IsShortened(pipeline_.back())) long_mixes_.push_back(op->Arguments());
    for (const MixInputStats& input : op->traits().stats.mix_inputs)
      has_idle_input_ = has_idle_input_ || input.weight == 0;
  }
  if (steps) pipeline_.push_back(fmt::format("Loader(steps={})", *steps));
}

std::string StateCodec::Encode(const LoaderState& state) const {
  std::string json = fmt::format(R"({{"epoch":{},"format":"{}","pipeline":[)",
                                 state.epoch, kFormat);
  for (const std::string& step : pipeline_) {
    if (shard().world > 1 || step != shard_step_)
      json += JsonString(step) + ",";
  }
  json.back() = ']';
  // The start is null, not {}. torch.distributed.checkpoint fills in a fresh
  // state key by key, so it would silently skip {} and lose the saved position.
  json += R"(,"position":)";
  json += state.position.has_nothing() ? "null" : PositionJson(state.position);
  const auto add = [&](const char* name, int64_t number) {
    json += fmt::format(R"(,"{}":{})", name, number);
  };
  if (!long_mixes_.empty())
    json += fmt::format(R"(,"mixes":[{}])", Join(long_mixes_, JsonString));
  if (state.history || has_idle_input_) {
    const RunHistory none;
    json += R"(,"history":)" +
            PositionJson(EncodeHistory(state.history ? *state.history : none,
                                       mixes_, state.position));
  }
  if (shard_) add("rank", shard_->rank);
  if (steps_) add("round", state.round);
  if (!samples_.empty())
    json += R"(,"samples":[)" + JoinNumbers(samples_) + "]";
  if (steps_) add("step", state.step);
  add("version", kVersion);
  if (shard_) add("world", shard_->world);
  return json + "}";
}

LoaderState StateCodec::Decode(std::string_view text,
                               const Allow& allowed) const {
  LoaderState state = Parse(text, allowed);
  if (state.sharded && state.shard != shard()) {
    Fail(Code::kFailedPrecondition,
         "The state is that of rank {} of {}, but this is rank {} of {}. Load "
         "this rank's own state, or a list of the states of all {}.",
         state.shard.rank, state.shard.world, shard().rank, shard().world,
         state.shard.world);
  }
  return state;
}

std::vector<LoaderState> StateCodec::DecodeAll(
    const std::vector<std::string>& texts, const Allow& allowed) const {
  if (texts.empty()) FailArgument("The list of states is empty.");
  std::vector<LoaderState> states;
  states.reserve(texts.size());
  for (const std::string& text : texts) states.push_back(Parse(text, allowed));
  const auto divided = [](const LoaderState& s) { return s.shard.world > 1; };
  if (std::ranges::none_of(states, divided)) {
    if (std::ranges::count(texts, texts[0]) == std::ssize(texts))
      return {states[0]};
    Fail(Code::kFailedPrecondition,
         "The states differ, and with no shard to divide the data nothing "
         "tells whose is whose. Load this rank's own state.");
  }
  std::ranges::sort(states, {}, [](const auto& s) { return s.shard.rank; });
  for (int64_t rank = 0; rank < std::ssize(states); ++rank) {
    if (states[rank].shard == ShardSpec{rank, std::ssize(states)}) continue;
    Fail(
        Code::kFailedPrecondition,
        "Each rank's state is needed once, but the list has those of ranks {}.",
        Join(states, [](const LoaderState& state) {
          return fmt::format("{} of {}", state.shard.rank, state.shard.world);
        }));
  }
  return states;
}

void StateCodec::ApplyChanges(const Changes& changes, const StageState& history,
                              LoaderState& state) const {
  if (steps_ && state.step > *steps_) {
    Fail(Code::kFailedPrecondition,
         "The state is after step {} of its pass, but steps is only {}.",
         state.step, *steps_);
  }
  if (!steps_) state.step = 0;
  if (changes.batch_size && SharesStreams(state.position, kStreamsKey)) {
    Fail(Code::kFailedPrecondition,
         "The state's ranks are sharing out, batch by batch, what still "
         "other ranks left. Until that is finished, the size of a batch "
         "must stay as it was when the state was saved.");
  }
  if (changes.match &&
      (!history.has_nothing() || has_idle_input_ ||
       std::ranges::any_of(changes.match->mixes, &MatchedMix::changed))) {
    ApplyMixChanges(*last_, changes.steps.has_value(), changes.match->mixes,
                    history, state);
  }
}

LoaderState StateCodec::Parse(std::string_view text,
                              const Allow& allowed) const {
  try {
    simdjson::dom::parser parser;
    // Each stage nests two levels: an object and a list.
    if (parser.allocate(std::min(text.size(), parser.max_capacity()),
                        2 * kMaxDepth + 4) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
    const Json json =
        parser.parse(text.empty() ? "" : text.data(), text.size());
    std::string_view format;
    if (json["format"].get(format) != simdjson::SUCCESS || format != kFormat) {
      FailArgument("This is not a Loader's state: its 'format' is not '{}'.",
                   kFormat);
    }
    const int64_t version = ToInteger(Member(json, "version"));
    if (version < 1 || version > kVersion) {
      Fail(Code::kFailedPrecondition,
           "The state has format version {}, but this release reads only 1 to "
           "{}.",
           version, kVersion);
    }
    const auto count = [&](const char* name, int64_t max) {
      const int64_t number = ToInteger(Member(json, name));
      if (number < 0 || number > max) FailState(Quote(name) + " is impossible");
      return number;
    };
    const bool sharded = json["world"].error() == simdjson::SUCCESS;
    const ShardSpec shard =
        sharded ? ShardSpec{count("rank", INT32_MAX), count("world", INT32_MAX)}
                : ShardSpec();
    SavedSteps run = {ToStrings(Member(json, "pipeline")),
                      {},
                      version,
                      sharded ? shard.world : 0};
    if (Json mixes; json["mixes"].get(mixes) == simdjson::SUCCESS)
      run.long_mixes = ToStrings(mixes);
    const Changes changes = CheckPipeline(std::move(run), allowed);
    if (Json samples; json["samples"].get(samples) == simdjson::SUCCESS)
      CheckContents(ToIntegers(samples), changes);
    const Json saved = Member(json, "position");
    StageState position = saved.is_null() ? StageState() : FromJson(saved);
    if (version == 1)
      MarkRules(position, kVersion1 | (sharded ? kHadShard : 0));

    LoaderState state = {
        .epoch = count("epoch", INT64_MAX / 2),
        .round = count(changes.steps ? "round" : "epoch", INT64_MAX / 2),
        .step = changes.steps ? count("step", *changes.steps) : 0,
        .position = std::move(position),
        .shard = shard,
        .sharded = sharded};
    StageState history;
    if (Json kept; json["history"].get(kept) == simdjson::SUCCESS)
      history = FromJson(kept);
    ApplyChanges(changes, history, state);
    return state;
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    FailState(Quote(error.what()));
  }
}

}  // namespace pipeline::internal
