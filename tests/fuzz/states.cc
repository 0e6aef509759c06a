// What the library stores and reads back: states and indexes.

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "src/base/fail.h"
#include "src/io/crc32c.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

constexpr int kRecordsPerFile = 12;

// One plain file of Examples and one compressed, in a folder of their own.
Strings WriteShards(const std::string& folder) {
  Strings files = {Scratch(folder + "/plain"), Scratch(folder + "/packed")};
  int64_t id = 0;
  for (const std::string& file : files) {
    RecordWriter writer(file,
                        id == 0 ? Compression::kNone : Compression::kZstd);
    for (int i = 0; i < kRecordsPerFile; ++i, ++id) {
      writer.Write(EncodeExample({{"x", Int64List(1 + id % 5, id)}}));
    }
    writer.Close();
  }
  return files;
}

constexpr size_t kPipelines = 11;

// Together they have every stage that keeps a position.
Dataset StatefulPipeline(size_t number, int64_t rank, int64_t world) {
  static const Strings files = WriteShards("states");
  const Dataset all =
      ReadTFRecord(files).ParseExample({{"x", {DType::kInt64, {-1}}}});
  const Dataset mine = all.Shard(rank, world);
  const Dataset arrays =
      FromArrays({{"x", Tensor::Of(Int64List(12, 1), {6, 2})}})
          .Shard(rank, world);
  switch (number % kPipelines) {
    case 0:
      return mine.SkipErrors(1).Skip(1).Take(20).Batch(2);
    case 1:
      return mine.Shuffle(5).Repeat(2).Batch(3);
    case 2:
      return all.ShuffleGlobal().Shard(rank, world).Batch(2);
    case 3:
      return mine.Bucket({"x"}, {3}, {2, 3}, {.max_wait = 6});
    case 4:
      return mine.BatchByLength({"x"}, 8, {.window = 6});
    case 5:
      return mine.Pack({"x"}, 4, PackSplit::kYes);
    case 6:
      return mine.Pack({"x"}, 6, PackSplit::kNo, {.window = 5});
    case 7:
      return Mix({mine, arrays}, {2, 1});
    case 8:
      return Concatenate({arrays, mine.FilterLength("x", {.min = 2})});
    case 9:  // Its weights change with the number of ranks.
      return Mix({mine, arrays}, {static_cast<double>(world), 1}, {.by = "x"})
          .Pack({"x"}, 4, PackSplit::kYes);
    default:
      return mine
          .FlatMap([](const Element& e) { return std::vector<Element>(2, e); })
          .MapMany([](std::vector<Element> many) { return many; }, 3);
  }
}

// Its first byte picks the pipeline and the Loader's `steps`.
Loader StatefulLoader(uint8_t kind, int64_t rank, int64_t world) {
  LoaderOptions options = {.executor = ThreadExecutor(1),
                           .on_warning = [](const std::string&) {}};
  if (kind / kPipelines % 2 == 1) options.steps = 9;
  return Loader(StatefulPipeline(kind, rank, world), options);
}

// A mutation of text seldom makes an extreme number, so this does.
void ReplaceNumber(std::string& state, Input& input) {
  std::vector<size_t> starts;
  for (size_t i = state.find("\"position\""); i < state.size(); ++i) {
    if (std::string_view("[,:").find(state[i - 1]) != std::string::npos &&
        (std::isdigit(static_cast<uint8_t>(state[i])) != 0 || state[i] == '-'))
      starts.push_back(i);
  }
  if (starts.empty()) return;
  const size_t at = starts[input.Pick(starts.size())];
  state.replace(
      at, state.find_first_of(",]}", at) - at,
      std::to_string(input.OneOf<int64_t>(
          {0, 1, 2, 3, 7, 30, 100, -1, -2, INT32_MAX, int64_t{1} << 32,
           INT64_MAX / 2 - 1, INT64_MAX - 1, INT64_MAX, INT64_MIN})));
}

// After its first byte, the body is the states of some ranks, a line each.
void FuzzLoaderState(Input& input) {
  const std::string& body = input.body();
  if (body.size() < 2) return;
  const std::vector<std::string_view> lines =
      Split(std::string_view{body}.substr(1), '\n');
  Strings states(lines.begin(), lines.end());
  for (size_t edits = input.Pick(4); edits > 0; --edits) {
    std::string& state = states[input.Pick(states.size())];
    ReplaceNumber(state.insert(0, " "), input);
  }
  const int64_t world = 1 + input.Pick(3);
  Loader loader = StatefulLoader(body[0], input.Pick(world), world);
  loader.RestoreStates(states, {.weights = true, .inputs = true});
  loader.StartPass();
  const Reading some = ReadOn(loader, 2);
  const std::string saved = loader.SaveState();
  Require(!ReadOn(loader).gave_up, "a pass ends");
  if (!some.error) loader.RestoreState(saved);
}

const Registration kLoaderStateTarget(
    {"loader_state", FuzzLoaderState, [] {
       Strings samples;
       for (uint8_t kind = 0; kind < kPipelines + 2; ++kind) {
         Strings states;
         for (int64_t rank = 0; rank < 2; ++rank) {
           Loader loader = StatefulLoader(kind, rank, 2);
           loader.StartPass();
           ReadOn(loader, 2 + rank);
           states.push_back(loader.SaveState());
         }
         samples.push_back(static_cast<char>(kind) + states[0] + "\n" +
                           states[1]);
         if (kind % 3 != 0) continue;
         // After a change of ranks, a state holds the old ranks' streams.
         Loader loader = StatefulLoader(kind, 0, 1);
         loader.RestoreStates(states, {.weights = true});
         loader.StartPass();
         ReadOn(loader, 1);
         samples.push_back(static_cast<char>(kind) + loader.SaveState());
       }
       return samples;
     }});

// The byte picks a kind of reader, and a file for it.
std::pair<Reader, std::string> StatefulReader(uint8_t kind) {
  static const Strings files = WriteShards("readers");
  const std::string& file = files[kind / 4 % 2];
  if (kind % 4 == 0) return {TFRecordReader(), file};
  if (kind % 4 == 1) return {TextLineReader({.skip_header_lines = 1}), file};
  if (kind % 4 == 2) return {WholeFileReader(), file};
  return {FixedLengthRecordReader(5, {.header_bytes = 3,
                                      .hop_bytes = 9,
                                      .encoding = Compression::kAuto}),
          file};
}

Queue NameQueue(const Strings& names) {
  FIFOQueue queue({DType::kString}, {.shapes = {Shape{}}});
  for (const std::string& name : names) queue.Enqueue({Tensor::Of(name)});
  queue.Close();
  return queue;
}

void FuzzReaderState(Input& input) {
  constexpr int kFileNameField = 4;
  const std::string& body = input.body();
  if (body.empty()) return;
  auto [reader, file] = StatefulReader(body[0]);
  reader.RestoreState(body.substr(1));  // It opens nothing.
  // The last value of a field wins, so only our own file is ever named.
  reader.RestoreState(reader.SerializeState() +
                      WireField(kFileNameField, file));
  const Queue names = NameQueue({file});
  for (int i = 0; i < 3; ++i) {
    Attempt(
        [&, &reader = reader] { reader.ReadUpTo(names, 1 + input.Pick(9)); });
  }
  reader.SerializeState();
}

const Registration kReaderStateTarget(
    {"reader_state", FuzzReaderState, [] {
       Strings samples;
       for (uint8_t kind = 0; kind < 8; ++kind) {
         auto [reader, file] = StatefulReader(kind);
         reader.ReadUpTo(NameQueue({file}), 3);
         samples.push_back(static_cast<char>(kind) + reader.SerializeState());
       }
       return samples;
     }});

struct Indexed {
  Indexed() {
    BuildIndex(ReadTFRecord(files), {.threads = 1});
    for (const auto& entry :
         std::filesystem::directory_iterator(Scratch("indexed"))) {
      if (entry.path().extension() == ".index") name = entry.path().filename();
    }
    name.insert(0, "indexed/");
    index = ReadFile(Scratch(name));
    rows = Read().rows;
  }
  static const Indexed& Get() {
    static const Indexed indexed;
    return indexed;
  }
  Reading Read() const {
    return ReadDataset(
        ReadTFRecord(files, {.source = kLimits}).ShuffleGlobal());
  }

  Strings files = WriteShards("indexed");
  std::string name;
  std::string index;
  Strings rows;
};

// The body is what follows an index's header.
constexpr size_t kIndexHeaderBytes = 32;

void FuzzIndex(Input& input) {
  constexpr size_t kChecksumAt = 12;
  const Indexed& data = Indexed::Get();
  std::string index = data.index.substr(0, kIndexHeaderBytes) + input.body();
  const bool mended = !input.OneIn(8);
  if (mended) {
    index.replace(kChecksumAt, 4,
                  LittleEndian(internal::Crc32c(input.body()), 4));
  } else {
    input.Damage(index);
  }
  Store(data.name, index);
  const Reading got = data.Read();
  const bool forged =
      index != data.index && index.size() >= kIndexHeaderBytes &&
      index.substr(kChecksumAt, 4) ==
          LittleEndian(internal::Crc32c(index.substr(kIndexHeaderBytes)), 4);
  Require(forged || got.rows == data.rows, "a damaged index is built again");
}

const Registration kIndexTarget({"index", FuzzIndex, [] {
                                   return Strings{Indexed::Get().index.substr(
                                       kIndexHeaderBytes)};
                                 }});

}  // namespace
}  // namespace pipeline::fuzz
