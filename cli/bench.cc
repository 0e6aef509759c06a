#include "cli/bench.h"

#include <fmt/core.h>

#include <chrono>
#include <fstream>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "cli/messages.h"
#include "cli/reading.h"
#include "pipeline/dataset.h"
#include "pipeline/loader.h"

namespace pipeline::cli {
namespace {

// A padded field, and the field that tells how many of its values are real.
struct PaddedField {
  std::string values;
  std::string lengths;
  size_t axes = 1;    // Consecutive lengths that multiply.
  int64_t fixed = 1;  // The product of the sizes that do not vary.
};

struct Workload {
  Dataset batches;
  std::vector<PaddedField> padded{};
};

// Those of arrays are known only once one has been read.
std::vector<Field> FieldsOf(const Dataset& records) {
  if (!records.fields().empty()) return records.fields();
  try {
    Loader loader(records, {.on_warning = [](const std::string&) {}});
    for (const Element& first : loader) return first.fields();
  } catch (const Error&) {
    // The run reports it.
  }
  return {};
}

Workload Build(const Input& input, const BenchOptions& options,
               const Schema& schema) {
  Dataset records = input.Read();
  if (options.shuffle_global) records = records.ShuffleGlobal();
  if (options.shuffle > 0) records = records.Shuffle(options.shuffle);
  std::vector<PaddedField> padded;
  records = schema.Parse(records);
  for (const auto& [name, lengths] : schema.StepLengths()) {
    padded.push_back({name, lengths});
  }
  for (const auto& [field, media] : schema.media) {
    records = Decode(records, field, media, options.decode);
    if (media != Media::kImage) continue;
    records = records.RandomResizedCrop(field, {options.crop, options.crop});
  }

  const std::vector<Field> fields = FieldsOf(records);
  std::set<std::string> names;
  for (const Field& field : fields) names.insert(field.name);
  std::set<std::string> counted;
  for (const PaddedField& sequence : padded) {
    counted.insert({sequence.values, sequence.lengths});
  }
  BatchOptions batching{.pad = 0, .max_batch_bytes = options.max_batch_bytes};
  for (const Field& field : fields) {
    PaddedField sizes = {field.name, "", 0};
    for (const int64_t size : field.shape) {
      sizes.axes += size < 0 ? 1 : 0;
      sizes.fixed *= size < 0 ? 1 : size;
    }
    if (sizes.axes == 0 || counted.contains(field.name)) continue;
    sizes.lengths = batching.lengths[field.name] =
        UnusedName(field.name, names);
    padded.push_back(sizes);
  }
  return {records.Batch(options.batch_size, batching), std::move(padded)};
}

void Count(const Element& batch, const Workload& workload,
           BenchResult& result) {
  ++result.batches;
  result.records += batch.tensors()[0].dim(0);
  for (const PaddedField& field : workload.padded) {
    const auto lengths = batch[field.lengths].flat<int64_t>();
    for (size_t i = 0; i < lengths.size(); i += field.axes) {
      const auto row = lengths.subspan(i, field.axes);
      result.values +=
          std::reduce(row.begin(), row.end(), field.fixed, std::multiplies());
    }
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

BenchResult Measure(const Input& input, const BenchOptions& options,
                    Schema schema) {
  BenchResult result;
  result.options = options;
  result.format = input.format();
  result.schema = std::move(schema);
  result.files = std::ssize(input.files());
  result.file_bytes = input.bytes();

  const Workload workload = Build(input, options, result.schema);
  ProgressBar progress(static_cast<double>(result.file_bytes) *
                       static_cast<double>(options.passes));
  const auto start = std::chrono::steady_clock::now();
  Reading reading(workload.batches,
                  {.threads = options.threads, .memory = options.memory},
                  progress);
  Loader& loader = reading.loader();
  try {
    for (int64_t pass = 0; pass < options.passes; ++pass) {
      if (pass > 0) loader.StartPass();
      while (const std::optional<Element> batch = reading.Next()) {
        Count(*batch, workload, result);
        progress.AddRecords(batch->tensors()[0].dim(0));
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

BenchResult Bench(const Input& input, const BenchOptions& options) {
  if (options.decode.raw) return Measure(input, options, {});
  BenchResult result = Measure(input, options, InferSchema(input));
  const bool misjudged = result.error && !result.schema.empty() &&
                         result.schema.media.empty() &&
                         result.error->code() == Code::kInvalidArgument;
  if (!misjudged) return result;
  Schema bytes;
  bytes.notes.push_back(fmt::format(
      "A record is unlike those sampled, so the run began again unparsed. {}",
      Reword(result.error->message())));
  return Measure(input, options, std::move(bytes));
}

}  // namespace pipeline::cli
