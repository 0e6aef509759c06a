#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "cli/example_encoder.h"
#include "cli/interrupt.h"
#include "cli/messages.h"
#include "cli/reading.h"
#include "cli/shard_set.h"
#include "cli/spool.h"
#include "cli/subcommands.h"
#include "cli/tokenizing.h"

namespace pipeline::cli {
namespace {

constexpr int64_t kDefaultShardBytes = int64_t{256} << 20;

int64_t FramedBytes(std::string_view record) { return std::ssize(record) + 16; }

// Cuts a run of records into shards. Each aims at an equal part of what is
// left, so that one huge record does not starve those after it.
class ShardWriter {
 public:
  ShardWriter(const ShardSet& set, Compression compression, int32_t count,
              int64_t records, int64_t bytes)
      : set_(&set),
        compression_(compression),
        count_(count),
        records_left_(records),
        bytes_left_(bytes) {}

  void Write(std::string_view record) {
    const int64_t bytes = FramedBytes(record);
    const bool full = bytes / 2 > room_ || records_left_ <= unopened();
    if (!writer_ || (full && unopened() > 0)) OpenNext();
    writer_->Write(record);
    ++shards_.back().records;
    --records_left_;
    room_ -= bytes;
    bytes_left_ -= bytes;
  }

  std::vector<WrittenShard> Finish() && {
    while (unopened() > 0) OpenNext();
    Close();
    return std::move(shards_);
  }

 private:
  int32_t opened() const { return static_cast<int32_t>(shards_.size()); }
  int32_t unopened() const { return count_ - opened(); }

  void OpenNext() {
    CheckInterrupt();
    Close();
    room_ = bytes_left_ / unopened();
    writer_.emplace(set_->TempPath(opened(), count_), compression_);
    shards_.push_back({set_->FinalPath(opened(), count_)});
  }

  void Close() {
    if (!writer_) return;
    writer_->Close();
    shards_.back().bytes = static_cast<int64_t>(
        std::filesystem::file_size(set_->TempPath(opened() - 1, count_)));
  }

  const ShardSet* set_;
  Compression compression_;
  int32_t count_;
  int64_t records_left_;
  int64_t bytes_left_;
  int64_t room_ = 0;
  std::optional<RecordWriter> writer_;
  std::vector<WrittenShard> shards_;
};

TokenizedRecords RecordsToWrite(const Input& input,
                                std::vector<std::string>& notes) {
  const Tokenizing tokenizing(input);
  const Schema examples = tokenizing.SchemaOfExamples();
  if (!examples.sequences.empty())
    throw UsageError("convert --tokenizer cannot rewrite SequenceExamples.");
  notes = examples.notes;
  if (!examples.empty()) {
    notes.emplace_back(
        "With --tokenizer, any feature that the first Examples lack is left "
        "out.");
  }
  return tokenizing.Apply(examples.Parse(input.Read()),
                          Tokenizing::Text::kReplaced);
}

bool CopiesRecords(const Input& input) {
  return input.format().records == RecordKind::kSerialized &&
         input.options().tokenizer.path.empty();
}

// Returns the bytes that the records will take, uncompressed.
int64_t Collect(const Input& input, const TokenizedRecords& read,
                const ConvertOptions& options, Spool& spool,
                Conversion& result) {
  result.tokenized = read.text;
  if (!read.ids.empty()) result.tokens = 0;
  Dataset records = read.records;
  if (options.skip_errors > 0)
    records = records.SkipErrors(options.skip_errors);
  ProgressBar progress(static_cast<double>(input.bytes()), "reading");
  ProgressLoader reading(records, {.threads = options.threads}, progress);
  ExampleEncoder encoder(options.round);
  int64_t bytes = 0;
  const auto add = [&](std::string_view record) {
    spool.Add(record);
    bytes += FramedBytes(record);
    ++result.records;
    progress.AddRecords(1);
  };
  while (const std::optional<Element> record = reading.Next()) {
    if (result.tokens) *result.tokens += (*record)[read.ids].size();
    if (CopiesRecords(input)) {
      add(record->tensors()[0].scalar<std::string_view>());
    } else {
      add(encoder.Encode(*record));
    }
  }
  result.features = encoder.features();
  result.skipped = reading.loader().skipped();
  for (const std::string& field : encoder.rounded()) {
    result.notes.push_back(fmt::format(
        "'{}' was rounded to float32, the only floats that Examples have.",
        field));
  }
  return bytes;
}

int32_t CheckedShardCount(int64_t count, const Input& input) {
  const int64_t max =
      std::min<int64_t>(input.options().open.source.max_shards, INT32_MAX);
  if (count > max) {
    throw Error(Code::kResourceExhausted,
                fmt::format("{} would be over the limit of {}. Ask for fewer, "
                            "or raise --max-shards.",
                            Counted(count, "shard"), Grouped(max)));
  }
  return static_cast<int32_t>(count);
}

// Refuses a name whose extensions promise other than what is written.
void CheckOutputName(const ConvertOptions& options) {
  static const std::set<std::string_view> kOtherFormats = {
      "7z",   "array_record", "arrayrecord", "arrow",   "avro",
      "bz2",  "csv",          "db",          "feather", "h5",
      "hdf5", "json",         "jsonl",       "lance",   "lmdb",
      "lz4",  "mds",          "ndjson",      "npy",     "npz",
      "orc",  "parq",         "parquet",     "pickle",  "pkl",
      "pq",   "pt",           "safetensors", "sqlite",  "tar",
      "tgz",  "tsv",          "txt",         "xlsx",    "xz",
      "zip"};
  static const std::map<std::string_view, std::string_view> kCodecs = {
      {"gz", "gzip"},   {"gzip", "gzip"}, {"zst", "zstd"},
      {"zstd", "zstd"}, {"zlib", "zlib"}, {"zz", "zlib"}};
  const std::string name = std::filesystem::path(options.output).filename();
  // In "a.tar@4.gz", the shards' numbers will stand between the two.
  for (std::filesystem::path part : {name, name.substr(0, name.rfind('@'))}) {
    for (; part.has_extension(); part.replace_extension()) {
      std::string extension = part.extension().string().substr(1);
      for (char& c : extension) {
        c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      }
      if (kOtherFormats.contains(extension)) {
        throw UsageError(fmt::format(
            "--output ends in .{}, but convert writes only TFRecord shards. "
            "Give a name such as 'train' or 'train@16.tfrecord'.",
            extension));
      }
      const auto codec = kCodecs.find(extension);
      if (codec == kCodecs.end()) break;
      if (ParseCompression(codec->second) == options.compression) continue;
      throw UsageError(fmt::format(
          "--output ends in .{}. Give --compress {}, or another name.",
          extension, codec->second));
    }
  }
}

}  // namespace

Conversion Convert(const Input& input, const ConvertOptions& options) {
  CheckOutputName(options);
  Conversion result;
  result.format = &input.format();
  const TokenizedRecords records = RecordsToWrite(input, result.notes);
  if (input.MayMissKeys()) {
    result.notes.emplace_back(
        "With a --feature that is a path, any key that the first rows lack is "
        "left out.");
  }
  if (!input.options().open.label.empty()) result.classes = input.Classes();

  const InterruptGuard guard;
  ShardSet set(options.output, options.overwrite);
  if (set.count() && options.shard_bytes) {
    throw UsageError("Give either --shard-size or a number after the @.");
  }
  CheckedShardCount(set.count().value_or(1), input);
  set.CheckOverlap(input.files(), CopiesRecords(input));
  const bool compressed = options.compression != Compression::kNone;
  Spool spool({
      .prefix = set.ScratchPrefix(),
      .memory = options.memory,
      .compression = compressed ? Compression::kZstd : Compression::kNone,
      .seed = options.shuffle ? std::optional(options.seed) : std::nullopt,
  });
  const int64_t bytes = Collect(input, records, options, spool, result);
  if (result.records == 0) {
    throw Error(Code::kFailedPrecondition,
                "The files hold no records, so nothing was written.");
  }

  const int64_t by_size =
      (bytes - 1) / options.shard_bytes.value_or(kDefaultShardBytes) + 1;
  const int32_t count = CheckedShardCount(
      set.count() ? *set.count() : std::min(by_size, result.records), input);
  if (count > result.records) {
    result.notes.emplace_back(
        "There are more shards than records, so some are empty.");
  }
  ShardWriter writer(set, options.compression, count, result.records, bytes);
  ProgressBar progress(static_cast<double>(bytes), "writing");
  std::move(spool).Drain([&](std::string_view record) {
    writer.Write(record);
    progress.AddBytes(FramedBytes(record));
    progress.AddRecords(1);
    if (progress.Due()) progress.Draw();
  });
  result.shards = std::move(writer).Finish();
  CheckInterrupt();
  set.Publish(count);
  result.spec = set.Spec(count);
  return result;
}

}  // namespace pipeline::cli
