#include "tests/faults/token_sources.h"

#include <string>
#include <string_view>

#include "pipeline/pipeline.h"
#include "tests/faults/arrow_source.h"
#include "tests/faults/token_files.h"

namespace pipeline::testing {
namespace {

constexpr std::string_view kTokenizerJson = R"({
  "model": {"vocab": {"a": 0, "b": 1, "\u0120": 2, "ab": 3, "\u0120ab": 4},
            "merges": ["a b", "\u0120 ab"]},
  "added_tokens": [{"content": "<end>", "special": true}],
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})";

Dataset FromBytes(const Dataset& data, const std::string& field,
                  DType dtype = DType::kInt64) {
  return data.Select({field})
      .DecodeRaw(field, dtype)
      .Truncate({field}, 12)
      .Cast(field, DType::kInt64)
      .Rename({{field, "tokens"}});
}

Dataset Tokenized(const std::string& shards) {
  return ReadJsonl(shards, {.features = {{"text", {DType::kText}}}})
      .Tokenize("text", Tokenizer::FromJson(kTokenizerJson), {.append = {5}})
      .Rename({{"text", "tokens"}});
}

Dataset ReadKind(const std::string& kind, const std::string& folder,
                 const Features& features) {
  const std::string base = folder + kind;
  const std::string count = "@" + std::to_string(kShardRecords.size());
  const std::string shards = base + count;
  if (kind == "jsonl" || kind == "xz" || kind == "bzip2" || kind == "lz4")
    return ReadJsonl(shards, {.features = features});
  if (kind == "json")
    return ReadJson(shards, {.features = features, .key = "rows"});
  if (kind == "csv") return ReadCsv(shards, {.features = features});
  if (kind == "text") return Tokenized(folder + "jsonl" + count);
  if (kind == "lines")
    return FromBytes(ReadLines(shards), "value", DType::kUInt8);
  if (kind == "tar") return FromBytes(ReadTar(shards), "tokens");
  if (kind == "fixed")
    return FromBytes(ReadFixedLength(shards, kFixedBytes), "value");
  if (kind == "file") return FromBytes(ReadFiles(base + "-{0..69}"), "value");
  if (kind == "manifest") {
    return FromBytes(ReadJsonl(shards).ReadFile("path", {.root = folder}),
                     "path");
  }
  if (kind == "megatron") return ReadTokens(base + "{0..3}.bin");
  if (kind == "llmc")
    return ReadTokens(shards,
                      {.length = 14, .overlap = 1, .tail = Tail::kKeep});
  if (kind == "arrow") return ArrowTokens();
  if (kind == "parquet") return ReadParquet(base);
  return ReadTFRecord(kind == "large" ? base : shards).ParseExample(features);
}

}  // namespace

TokenSource DrawTokenSource(Drawing& drawing, bool with_id) {
  const std::string kind = drawing.OneOf<const char*>(
      {"plain",    "zstd",
       "gzip",     "damaged",
       "damaged",  "large",
       "jsonl",    "xz",
       "bzip2",    "lz4",
       "json",     "csv",
       "text",     "lines",
       "tar",      "fixed",
       "file",     "manifest",
       "megatron", "llmc",
       "arrow",    BUILD_HAS_PARQUET ? "parquet" : "arrow"});
  const std::string& folder = drawing.Folder();
  drawing.Note(folder + kind);
  Features features = {{"tokens", {DType::kInt64, {-1}}}};
  if (with_id) features.push_back({"id", {}});
  return {.dataset = ReadKind(kind, folder, features),
          .damaged = kind == "damaged",
          .in_row_groups = kind == "arrow" || kind == "parquet",
          .uses_libparquet = kind == "parquet"};
}

}  // namespace pipeline::testing
