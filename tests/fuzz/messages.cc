// Protobuf messages: Example, SequenceExample and debug events.

#include <filesystem>

#include "kernels/varint.h"
#include "src/base/wire.h"
#include "src/graph/dump_format.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

void CheckVarints(std::string_view packed) {
  using internal::Simd;
  const auto unpack = [packed](Simd simd) -> std::optional<Int64List> {
    Int64List values(packed.size() + internal::kVarintSlack);
    const auto error = Attempt([&] {
      values.resize(internal::UnpackVarints(packed, values.data(), simd));
    });
    return error ? std::nullopt : std::optional(values);
  };
  const std::optional<Int64List> portable = unpack(Simd::kPortable);
  for (const Simd simd : {Simd::kAvx2, Simd::kAvx512}) {
    Require(simd > internal::SimdLevel() || unpack(simd) == portable,
            "varints are the same in SIMD");
  }
}

// As Flatten() has it, if it is a list of that kind or none.
template <typename List>
std::optional<std::string> FlatList(const Example& example, const char* name) {
  const auto found = example.find(name);
  if (found == example.end() || found->second.index() == 0) return "\x1f";
  const List* list = std::get_if<List>(&found->second);
  if (list == nullptr) return std::nullopt;
  return Flatten(Tensor::Of(*list)) + '\x1f';
}

// An unknown field in front of each entry makes a record miss the short cuts.
std::string WithUnusualEntries(std::string_view record) {
  std::string unusual;
  for (internal::WireReader top(record); top.Next();) {
    if (!top.Is(1)) continue;
    for (internal::WireReader map(top.bytes()); map.Next();) {
      if (!map.Is(1)) continue;
      const std::string entry = WireField(9, "").append(map.bytes());
      unusual += WireField(1, WireField(1, entry));
    }
  }
  return unusual;
}

template <typename List>
Shape ShapeOfList(const Example& example, const char* name) {
  const auto found = example.find(name);
  const List* list =
      found == example.end() ? nullptr : std::get_if<List>(&found->second);
  return list != nullptr && list->size() == 1 ? Shape{} : Shape{-1};
}

void CheckParseExample(const Dataset& records, const Example& decoded) {
  const Reading got = ReadDataset(records.ParseExample({
      {"i", {DType::kInt64, ShapeOfList<Int64List>(decoded, "i")}},
      {"f", {DType::kFloat32, ShapeOfList<FloatList>(decoded, "f")}},
      {"b", {DType::kString, ShapeOfList<BytesList>(decoded, "b")}},
  }));
  const auto ints = FlatList<Int64List>(decoded, "i");
  const auto floats = FlatList<FloatList>(decoded, "f");
  const auto strings = FlatList<BytesList>(decoded, "b");
  Require(ints && floats && strings
              ? got.rows == Strings{*ints + *floats + *strings}
              : got.error.has_value(),
          "ParseExample() agrees with DecodeExample()");
}

Features PickExampleFeatures(Input& input) {
  const auto shape = [&] {
    return input.OneOf<Shape>({{-1}, {-1}, {}, {2}, {-1, 2}, {0}});
  };
  Features features = {
      {"i", {DType::kInt64, shape()}},
      {"f", {DType::kFloat32, shape()}},
      {"b",
       {input.OneOf({DType::kString, DType::kText, DType::kJson}), shape()}}};
  features.erase(features.begin() + input.Pick(features.size()));
  return features;
}

void FuzzExample(Input& input) {
  input.Stretch();
  const std::string& record = input.body();
  const Exact exact(record);
  const std::string_view bytes = exact.view();
  CheckVarints(bytes);
  SequenceExample decoded;
  const auto error = Attempt([&] { decoded = DecodeSequenceExample(bytes); });
  if (!error) {
    const std::string again = EncodeSequenceExample(decoded);
    Require(EncodeSequenceExample(DecodeSequenceExample(again)) == again,
            "what was decoded survives encoding");
    Require(EncodeExample(DecodeExample(WithUnusualEntries(bytes))) ==
                EncodeExample(decoded.context),
            "the short cuts change nothing");
  }
  const size_t kind = input.Pick(8);
  if (kind < 5) return;
  const Dataset records = FromArrays({{"value", Tensor::Of(Strings{record})}});
  if (kind == 5 && !error) return CheckParseExample(records, decoded.context);
  const Features features = PickExampleFeatures(input);
  SequenceOptions options = {.allow_missing = true};
  for (const auto& [name, feature] : features) {
    if (!feature.shape.empty() && feature.shape[0] < 0)
      options.step_lengths[name] = name + "_lengths";
  }
  ReadDataset(kind == 7 ? records.ParseSequenceExample({}, features, options)
                        : records.ParseExample(features));
}

const Registration kExampleTarget(
    {"example", FuzzExample, [] {
       Int64List tokens = {-1, INT64_MAX};
       for (int64_t i = 0; i < 80; ++i) tokens.push_back(i * i * i);
       const Example example = {{"i", tokens},
                                {"f", FloatList{1.5, -2}},
                                {"b", BytesList{"[1]", "\"two\""}},
                                {"none", {}}};
       // Lists that are not packed, or come in parts, and a group.
       const std::string loose = WireField(3, "\x08\x01\x08\x02") +
                                 WireField(3, WireField(1, "\x03"));
       return Strings{
           EncodeExample(example),
           EncodeExample({{"i", Int64List{300}},
                          {"f", FloatList{1}},
                          {"b", BytesList{"x"}}}),
           EncodeSequenceExample(
               {{},
                {{"i", {Int64List{1, 2}, Int64List{}, Int64List{3, 4, 5, 6}}},
                 {"f", {FloatList{1, 2}, FloatList{3, 4}}},
                 {"b", {BytesList{"1", "2"}}}}}),
           WireField(1, WireField(1, WireField(2, loose) + WireField(1, "i"))) +
               "\x4b\x08\x01\x4c"};
     }});

constexpr std::array kDumpFiles = {
    internal::dump::kMetadata,       internal::dump::kSourceFiles,
    internal::dump::kStackFrames,    internal::dump::kGraphs,
    internal::dump::kRunSuffixes[0], internal::dump::kRunSuffixes[1]};

// The body is events between bytes 0xfe, each after a byte that picks its file.
// It never calls DumpGraph(), which would read the files that frames name.
void FuzzDebugEvents(Input& input) {
  std::array<Strings, kDumpFiles.size()> events;
  for (const std::string_view part : Split(input.body(), '\xfe')) {
    if (part.empty()) continue;
    events[static_cast<uint8_t>(part[0]) % events.size()].emplace_back(
        part.substr(1));
  }
  std::filesystem::create_directory(Scratch("dump"));
  const size_t damaged = input.Pick(events.size());
  for (size_t i = 0; i < events.size(); ++i) {
    std::string file = Framed(events[i]);
    if (i == damaged) input.Damage(file);
    Store(std::string("dump/tfdbg_events.1") + kDumpFiles[i], file);
  }
  const GraphDump dump = ReadGraphDump(Scratch("dump"));
  for (const GraphOpCreation& op : dump.ops) {
    Require(GraphOpCreation::Parse(op.Serialize()) == op,
            "an op's record survives encoding");
    MadeAt(op, dump.frames);
    Attempt([&] { StackTrace(op); });  // The ids may spell out their frames.
  }
  ToDot(dump.ops, dump.frames);
}

const Registration kDebugEventsTarget(
    {"debug_events", FuzzDebugEvents, [] {
       using Tag = internal::dump::EventTag;
       const auto event = [](char file, int tag, const std::string& content) {
         return file + WireField(tag, content) + '\xfe';
       };
       std::string rest = event(1, Tag::kSourceFile,
                                WireField(1, "a.py") + WireField(3, "line"));
       const Location at = {"a.py", 1, "main"};
       for (const GraphOpCreation& op :
            FromArrays({{"x", Tensor::Of(Int64List{1})}}, at)
                .Take(1, at)
                .Graph()) {
         for (const std::string& id : op.code_location().stack_frame_ids) {
           rest += event(2, Tag::kStackFrame,
                         WireField(1, id) + WireField(2, "\x10\x01\x22\x01g"));
         }
         rest += event(3, Tag::kGraph, WireField(1, op.graph_id()));
         rest += event(3, Tag::kOp, op.Serialize());
       }
       return Strings{event(0, Tag::kMetadata, WireField(1, "2.15")) + rest,
                      event(0, Tag::kMetadata, WireField(1, "infeed")) + rest};
     }});

}  // namespace
}  // namespace pipeline::fuzz
