#include "cli/bench.h"

#include <fmt/core.h>

#include <chrono>
#include <fstream>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "cli/progress.h"
#include "pipeline/dataset.h"
#include "pipeline/loader.h"

namespace pipeline::cli {
namespace {

// A padded field, and the field whose sum is its number of real values.
struct PaddedField {
  size_t values = 0;
  size_t lengths = 0;
};

struct Workload {
  Dataset batches;
  std::vector<PaddedField> padded{};
};

Workload Build(const BenchOptions& options, const Schema& schema) {
  Dataset records = ReadTFRecord(options.files);
  if (options.shuffle > 0) records = records.Shuffle(options.shuffle);
  if (schema.empty()) return {records.Batch(options.batch_size)};

  std::set<std::string> names;
  for (const auto& [name, feature] : schema.features) names.insert(name);
  for (const auto& [name, feature] : schema.sequences) names.insert(name);
  const auto unused_name = [&names](std::string name) {
    while (!names.insert(name).second) name += "_length";
    return name;
  };
  BatchOptions batching{.pad = 0};
  for (const auto& [name, feature] : schema.features) {
    batching.lengths[name] = unused_name(name);
  }
  SequenceOptions parsing{.allow_missing = true};
  for (const auto& [name, feature] : schema.sequences) {
    parsing.step_lengths[name] = unused_name(name);
  }
  records = schema.sequences.empty()
                ? records.ParseExample(schema.features)
                : records.ParseSequenceExample(schema.features,
                                               schema.sequences, parsing);

  Workload workload{records.Batch(options.batch_size, batching)};
  std::map<std::string, size_t> index;
  for (const Field& field : workload.batches.fields()) {
    index.emplace(field.name, index.size());
  }
  for (const auto* lengths_of : {&batching.lengths, &parsing.step_lengths}) {
    for (const auto& [name, lengths] : *lengths_of) {
      workload.padded.push_back({index.at(name), index.at(lengths)});
    }
  }
  return workload;
}

void Count(const Tuple& batch, const Workload& workload, BenchResult& result) {
  ++result.batches;
  result.records += batch[0].dim(0);
  for (const PaddedField& field : workload.padded) {
    const auto lengths = batch[field.lengths].flat<int64_t>();
    result.values += std::reduce(lengths.begin(), lengths.end());
    result.padded_values += batch[field.values].size();
  }
}

// Not getrusage(): its peak can be that of the process that started this one.
int64_t PeakMemory() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

BenchResult Measure(const BenchOptions& options,
                    const std::vector<FileInfo>& files, Schema schema) {
  BenchResult result;
  result.options = options;
  result.schema = std::move(schema);
  result.files = static_cast<int64_t>(files.size());
  for (const FileInfo& file : files) result.file_bytes += file.size;

  const Workload workload = Build(options, result.schema);
  ProgressBar progress(static_cast<double>(result.file_bytes) *
                       static_cast<double>(options.passes));
  const auto start = std::chrono::steady_clock::now();
  Loader loader(workload.batches,
                {.threads = options.threads, .memory = options.memory});
  const auto next = [&] {
    do {
      if (progress.Due()) {
        progress.Draw(loader.stats().bytes_read, result.records);
      }
    } while (!loader.WaitFor(ProgressBar::kInterval));
    return loader.Next();
  };
  try {
    for (int64_t pass = 0; pass < options.passes; ++pass) {
      loader.StartPass();
      while (const std::optional<Element> batch = next()) {
        Count(batch->tensors(), workload, result);
      }
    }
  } catch (const Error& error) {
    result.error = error;
  }
  result.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
          .count();
  result.bytes_read = loader.stats().bytes_read;
  result.peak_memory = PeakMemory();
  return result;
}

}  // namespace

BenchResult Bench(const BenchOptions& options) {
  const std::vector<FileInfo> files = ExpandFiles(options.files);
  if (options.raw) return Measure(options, files, {});
  BenchResult result = Measure(options, files, InferSchema(files));
  const bool misjudged = result.error && !result.schema.empty() &&
                         result.error->code() == Code::kInvalidArgument;
  if (!misjudged) return result;
  Schema bytes;
  bytes.notes.push_back(fmt::format(
      "A record is unlike those sampled, so the run began again unparsed. {}",
      result.error->message()));
  return Measure(options, files, std::move(bytes));
}

}  // namespace pipeline::cli
