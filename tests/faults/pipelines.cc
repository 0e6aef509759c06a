#include "tests/faults/pipelines.h"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "pipeline/pipeline.h"
#include "pipeline/tables.h"
#include "pipeline/tar.h"
#include "src/io/compression/codec.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

// Few records, with ballast that makes each file several blocks.
constexpr std::array kShardRecords = {45, 9, 30, 1};
constexpr size_t kBallast = 7000;
constexpr int64_t kFixedBytes = 4096;

Int64List NumberedTokens(int64_t id) {
  Int64List tokens = TokensOf(id, 14);
  tokens.insert(tokens.begin(), id);
  return tokens;
}

std::string RawTokens(int64_t id) {
  const Int64List tokens = NumberedTokens(id);
  return {reinterpret_cast<const char*>(tokens.data()), 8 * tokens.size()};
}

std::string ExampleOf(int64_t id, size_t ballast) {
  return EncodeExample({{"id", Int64List{id}},
                        {"tokens", NumberedTokens(id)},
                        {"ballast", BytesList{Noise(ballast / 8, id) +
                                              std::string(ballast, 'x')}}});
}

std::string TarMember(const std::string& name, std::string contents) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name);
  header.replace(124, 11, fmt::format("{:011o}", contents.size()));
  header.replace(148, 9, "        0");
  header.replace(257, 8,
                 std::string("ustar\0"
                             "00",
                             8));
  const int sum = std::accumulate(header.begin(), header.end(), 0);
  header.replace(148, 7, fmt::format("{:06o}", sum) + '\0');
  contents.resize((contents.size() + 511) / 512 * 512);
  return header + contents;
}

// A stream for each 100 kB, so that a global shuffle can read it too.
std::string Gzipped(std::string_view text) {
  std::string stored;
  const auto encoder = internal::MakeEncoder(Compression::kGzip);
  for (size_t at = 0; at < text.size(); at += 100'000) {
    encoder->Encode(text.substr(at, 100'000), true, stored);
  }
  return stored;
}

void WriteShard(const std::string& folder, int shard, int64_t begin,
                int64_t end) {
  const auto name = [&](const std::string& base) {
    return ShardedFilename(folder + base, shard, kShardRecords.size());
  };
  const std::string ballast(kBallast, 'x');
  std::vector<std::string> examples;
  std::string jsonl;
  std::string csv = "id,tokens,ballast\n";
  std::string tar;
  std::string fixed;
  for (int64_t id = begin; id < end; ++id) {
    const std::string list =
        fmt::format("[{}]", fmt::join(NumberedTokens(id), ","));
    examples.push_back(ExampleOf(id, kBallast));
    jsonl += fmt::format("{{\"id\":{},\"tokens\":{},\"ballast\":\"{}\"}}\n", id,
                         list, ballast);
    csv += fmt::format("{},\"{}\",{}\n", id, list, ballast);
    tar += TarMember(fmt::format("{}.tokens", id), RawTokens(id)) +
           TarMember(fmt::format("{}.ballast", id), ballast);
    fixed += RawTokens(id);
    fixed.resize((id + 1 - begin) * kFixedBytes);
    WriteFile(fmt::format("{}file-{}", folder, id), RawTokens(id));
  }
  WriteRecords(name("plain"), examples);
  WriteRecords(name("zstd"), examples, Compression::kZstd);
  WriteRecords(name("gzip"), examples, Compression::kGzip);
  WriteFile(name("jsonl"), jsonl);
  WriteFile(name("lines"), Gzipped(jsonl));
  WriteFile(name("csv"), csv);
  WriteFile(name("tar"), tar + std::string(1024, '\0'));
  WriteFile(name("fixed"), fixed);
  std::string damaged = ReadFile(name("plain"));
  if (shard == 0) damaged[damaged.size() * 3 / 4] ^= 1;   // A payload.
  if (shard == 2) damaged[16 + examples[0].size()] ^= 1;  // A length.
  WriteFile(name("damaged"), damaged);
}

class Drawer {
 public:
  Drawer(uint64_t seed, const std::vector<std::string>& folders)
      : dice_(seed), folders_(&folders) {}

  DrawnPipeline Draw() {
    const bool combined = dice_.OneIn(4);
    const bool packed = dice_.OneIn(4);
    with_id_ = !combined && !packed;
    Dataset data = Branch();
    if (combined) data = Combine(data, Branch());
    if (Maybe(3, "Shuffle")) data = data.Shuffle(1 + dice_.Below(40));
    if (Maybe(8, "Skip"))
      data = data.Skip(dice_.Below(9), {.allow_shuffled = true});
    if (Maybe(10, "Repeat")) data = data.Repeat(2);
    if (Maybe(10, "Take")) data = data.Take(60);
    if (dice_.OneIn(4)) data = Callback(data);
    if (packed) {
      const bool split = Maybe(2, "splitting");
      Note("Pack");
      data = data.Pack({"tokens"}, 32, split ? PackSplit::kYes : PackSplit::kNo,
                       {.segments = "segments", .window = 25});
    }
    data = Batch(data, packed);
    std::optional<int64_t> steps;
    if (Maybe(5, "steps")) steps = 1 + dice_.Below(20);
    return {data, steps, text_};
  }

 private:
  void Note(const std::string& word) { text_ += word + " "; }
  bool Maybe(int64_t one_in, const std::string& word) {
    const bool chosen = dice_.OneIn(one_in);
    if (chosen) Note(word);
    return chosen;
  }

  static Dataset FromBytes(const Dataset& data, const std::string& field,
                           DType dtype) {
    return data.Select({field})
        .DecodeRaw(field, dtype)
        .Truncate({field}, 12)
        .Cast(field, DType::kInt64)
        .Rename({{field, "tokens"}});
  }

  Dataset FileSource() {
    static constexpr std::array kKinds = {
        "plain", "zstd",  "gzip", "damaged", "damaged", "large",
        "jsonl", "lines", "csv",  "tar",     "fixed",   "file"};
    const std::string kind = kKinds.at(dice_.Below(kKinds.size()));
    const int64_t way = dice_.OneIn(4) ? dice_.Below(840) : 0;
    const std::string base = (*folders_)[way % folders_->size()] + kind;
    const std::string shards = fmt::format("{}@{}", base, kShardRecords.size());
    Note(base);
    Features features = {{"tokens", {DType::kInt64, {-1}}}};
    if (with_id_) features.push_back({"id", {}});
    if (kind == "jsonl") return ReadJsonl(shards, {.features = features});
    if (kind == "csv") return ReadCsv(shards, {.features = features});
    if (kind == "lines") {
      return FromBytes(ReadLines(shards), "value", DType::kUInt8);
    }
    if (kind == "tar") {
      return FromBytes(ReadTar(shards).Rename({{"tokens", "value"}}), "value",
                       DType::kInt64);
    }
    if (kind == "fixed" || kind == "file") {
      return FromBytes(kind == "file" ? ReadFiles(base + "-{0..69}")
                                      : ReadFixedLength(shards, kFixedBytes),
                       "value", DType::kInt64);
    }
    damaged_ = kind == "damaged";
    return ReadTFRecord(kind == "large" ? base : shards).ParseExample(features);
  }

  Dataset Branch() {
    if (Maybe(12, "FromIterable")) {
      const Dataset numbers = FromIterable([] {
        return [id = 0]() mutable -> std::optional<Element> {
          if (id == 50) return std::nullopt;
          return Element{{"tokens", Tensor::Of(NumberedTokens(id++))}};
        };
      });
      return numbers.Shard(0, 1);
    }
    damaged_ = false;
    Dataset data = FileSource();
    if (Maybe(4, "ShuffleGlobal")) data = data.ShuffleGlobal();
    if (sharded_) {
      Note("Shard");
      data = data.Shard(1, 2);
    }
    if (dice_.OneIn(4)) data = Callback(data);
    if (Maybe(3, "Shuffle")) data = data.Shuffle(1 + dice_.Below(40));
    if (damaged_ && !dice_.OneIn(6)) {
      Note("SkipErrors");
      data = data.SkipErrors(10);
    }
    if (Maybe(8, "FilterLength")) data = data.FilterLength("tokens", {5});
    return data;
  }

  Dataset Combine(const Dataset& first, const Dataset& second) {
    if (Maybe(3, "Concatenate")) return Concatenate({first, second});
    Note("Mix");
    const std::array ends = {Until::kAllSeen, Until::kAll, Until::kFirst};
    return Mix({first, second}, {1, 2},
               {.until = ends.at(dice_.Below(ends.size()))});
  }

  Dataset Callback(const Dataset& data) {
    CallbackOptions options = {.concurrency = dice_.OneIn(2) ? 1 : 3};
    if (dice_.OneIn(2)) options.fields = data.fields();
    if (Maybe(5, "Filter")) {
      return data.Filter(
          [](const Element& record) { return record["tokens"].size() != 3; });
    }
    if (Maybe(4, "FlatMap")) {
      return data.FlatMap(
          [](const Element& record) {
            return std::vector((record["tokens"].size() + 1) % 4, record);
          },
          options);
    }
    if (Maybe(3, "MapMany")) {
      return data.MapMany(
          [](const std::vector<Element>& group) {
            return std::vector(group.rbegin(), group.rend());
          },
          7, options);
    }
    Note("RandomMap");
    return data.RandomMap(
        [](Element record, uint64_t random) {
          static_cast<int64_t*>(record["tokens"].data())[0] +=
              static_cast<int64_t>(random % 1000) * 1000;
          return record;
        },
        {.callback = options});
  }

  Dataset Batch(const Dataset& data, bool packed) {
    BatchOptions options = {.pad = int64_t{0}};
    if (Maybe(8, "records")) return data;
    if (!packed && dice_.OneIn(2)) options.masks = {{"tokens", "mask"}};
    if (!packed && Maybe(3, "Bucket")) {
      return data.Bucket({"tokens"}, {5, 10}, {6, 4, 3},
                         {.max_wait = 30, .batch = options});
    }
    if (!packed && Maybe(2, "BatchByLength")) {
      return data.BatchByLength({"tokens"}, 60,
                                {.window = 25, .batch = options});
    }
    Note("Batch");
    options.drop_remainder = dice_.OneIn(4);
    return data.Batch(2 + dice_.Below(packed ? 3 : 14), options);
  }

  Dice dice_;
  const std::vector<std::string>* folders_;
  const bool sharded_ = dice_.OneIn(4);
  bool with_id_ = false;
  bool damaged_ = false;
  std::string text_;
};

}  // namespace

void WriteFilesOfPipelines(const std::string& folder) {
  int64_t id = 0;
  for (int shard = 0; shard < std::ssize(kShardRecords); ++shard) {
    WriteShard(folder, shard, id, id + kShardRecords.at(shard));
    id += kShardRecords.at(shard);
  }
  // Large enough to be read in pieces.
  std::vector<std::string> large;
  for (id = 0; id < 100; ++id) large.push_back(ExampleOf(id, 57'000));
  WriteRecords(folder + "large", large);
}

DrawnPipeline DrawPipeline(uint64_t seed,
                           const std::vector<std::string>& folders) {
  return Drawer(seed, folders).Draw();
}

}  // namespace pipeline::testing
