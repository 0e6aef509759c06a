#include <fmt/core.h>
#include <malloc.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <numeric>
#include <set>
#include <thread>
#include <utility>

#include "cli/messages.h"
#include "cli/reading.h"
#include "cli/subcommands.h"
#include "cli/tokenizing.h"
#include "pipeline/dataset.h"
#include "pipeline/files.h"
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
  std::string text{};  // These two are as in TokenizedRecords.
  std::string ids{};
};

// The fields of decoded arrays are known only once a record has been read.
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
               const Schema& schema, const Tokenizing& tokenizing) {
  Dataset records = input.Read();
  if (options.shuffle_global) records = records.ShuffleGlobal({}, NoLocation());
  if (options.shuffle > 0)
    records = records.Shuffle(options.shuffle, {}, NoLocation());
  std::vector<PaddedField> padded;
  const TokenizedRecords tokenized =
      tokenizing.Apply(schema.Parse(records), Tokenizing::Text::kReplaced);
  records = tokenized.records;
  for (const auto& [name, lengths] : schema.StepLengths()) {
    padded.push_back({name, lengths});
  }
  for (const auto& [field, media] : schema.media) {
    records = Decode(records, field, media, options.decode);
    if (media != Media::kImage) continue;
    records = records.RandomResizedCrop(field, {options.crop, options.crop}, {},
                                        NoLocation());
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
  return {records.Batch(options.batch_size, batching, NoLocation()),
          std::move(padded), tokenized.text, tokenized.ids};
}

void CountValues(const Element& batch, const Workload& workload,
                 BenchRun& run) {
  // The padding among them is taken off below.
  int64_t tokens = workload.ids.empty() ? 0 : batch[workload.ids].size();
  for (const PaddedField& field : workload.padded) {
    const int64_t before = run.values;
    const auto lengths = batch[field.lengths].flat<int64_t>();
    for (size_t i = 0; i < lengths.size(); i += field.axes) {
      const auto row = lengths.subspan(i, field.axes);
      run.values +=
          std::reduce(row.begin(), row.end(), field.fixed, std::multiplies());
    }
    run.padded_values += batch[field.values].size();
    if (field.values == workload.ids) tokens = run.values - before;
  }
  if (run.tokens) *run.tokens += tokens;
}

std::vector<int> ThreadCounts(const BenchOptions& options) {
  if (!options.threads.empty()) return options.threads;
  const int max = DefaultThreads();
  std::vector<int> counts;
  for (int count = 1; options.sweep && count < max; count *= 2) {
    counts.push_back(count);
  }
  counts.push_back(max);
  return counts;
}

void EvictFor(const Input& input, BenchResult& result) {
  const Eviction eviction = Evict(input.files());
  if (!result.eviction ||
      eviction.cached_bytes > result.eviction->cached_bytes) {
    result.eviction = eviction;
  }
}

// False if a limit ended it.
bool TimePass(ProgressLoader& reading, const Workload& workload,
              const BenchmarkOptions& timing, BenchmarkTimer& timer,
              ProgressBar& progress, BenchRun& run) {
  const std::chrono::duration<double, std::milli> step(timing.step_ms);
  while (const std::optional<Element> batch = reading.Next()) {
    timer.BeginStep();
    const int64_t records = batch->tensors()[0].dim(0);
    CountValues(*batch, workload, run);
    progress.AddRecords(records);
    std::this_thread::sleep_for(step);
    if (!timer.EndStep(records)) return false;
  }
  return true;
}

// Adds a run to `result`, and its error if it has one.
void AddRun(const Input& input, const Workload& workload, int threads,
            const BenchmarkOptions& timing, ProgressBar& progress,
            BenchResult& result) {
  const BenchOptions& options = result.options;
  BenchRun& run = result.runs.emplace_back();
  run.threads = threads;
  if (!workload.ids.empty()) run.tokens = 0;
  if (options.cold) EvictFor(input, result);
#ifdef __GLIBC__
  malloc_trim(0);  // So that an earlier run's memory is not counted.
#endif
  BenchmarkTimer timer(timing);
  ProgressLoader reading(
      workload.batches,
      {.threads = threads,
       .memory = options.memory,
       .trace = !options.trace.empty() || !options.report.empty()},
      progress);
  try {
    while (TimePass(reading, workload, timing, timer, progress, run) &&
           timer.EndPass()) {
      if (options.cold) timer.Untimed([&] { EvictFor(input, result); });
      reading.loader().StartPass();
    }
  } catch (const Error& error) {
    result.error = error;
  }
  run.figures = timer.Finish();
  const Loader& loader = reading.loader();
  run.stats = loader.stats();
  if (!options.trace.empty()) result.trace_json = loader.TraceJson();
  if (!options.report.empty()) result.report_html = loader.ReportHtml();
}

BenchResult Measure(const Input& input, const BenchOptions& options,
                    Schema schema, const Tokenizing& tokenizing) {
  BenchResult result;
  result.options = options;
  result.format = &input.format();
  result.schema = tokenizing.Fit(std::move(schema));
  result.files = std::ssize(input.files());
  result.file_bytes = input.bytes();

  const Workload workload = Build(input, options, result.schema, tokenizing);
  result.tokenized = workload.text;
  const std::vector<int> counts = ThreadCounts(options);
  // Otherwise the first run alone would fill the cache and build the index.
  const bool warm_up =
      counts.size() > 1 && (!options.cold || options.shuffle_global);
  const int64_t passes =
      options.timing.passes * std::ssize(counts) + (warm_up ? 1 : 0);
  ProgressBar progress(static_cast<double>(result.file_bytes) *
                       static_cast<double>(passes));
  if (warm_up) {
    BenchmarkOptions once = options.timing;
    once.step_ms = 0;
    once.passes = 1;
    AddRun(input, workload, counts.back(), once, progress, result);
    if (!result.error) result.runs.clear();
  }
  for (const int threads : counts) {
    if (result.error) break;
    AddRun(input, workload, threads, options.timing, progress, result);
  }
  result.notes = result.schema.notes;
  for (std::string& note : result.eviction.value_or(Eviction()).Notes()) {
    result.notes.push_back(std::move(note));
  }
  return result;
}

void CheckProfileName(const Input& input, std::string_view flag,
                      const std::string& name) {
  if (name.find("://") != std::string::npos) {
    throw UsageError(fmt::format("{} must be a local path, not a URL.", flag));
  }
  std::error_code ignored;
  if (!std::filesystem::exists(name, ignored)) return;
  for (const FileInfo& file : input.files()) {
    if (!std::filesystem::equivalent(name, file.name, ignored)) continue;
    throw UsageError(
        fmt::format("{} would replace '{}', which is an input.", flag, name));
  }
}

}  // namespace

void WriteProfiles(const BenchResult& result) {
  const BenchOptions& options = result.options;
  if (!options.trace.empty()) WriteFile(options.trace, result.trace_json);
  if (!options.report.empty()) WriteFile(options.report, result.report_html);
}

BenchResult Bench(const Input& input, const BenchOptions& options) {
  CheckProfileName(input, "--trace", options.trace);
  CheckProfileName(input, "--report", options.report);
  const Tokenizing tokenizing(input);
  if (options.decode.raw) return Measure(input, options, {}, tokenizing);
  BenchResult result = Measure(input, options, InferSchema(input), tokenizing);
  const bool schema_failed = result.error && !result.schema.empty() &&
                             result.schema.media.empty() &&
                             result.error->code() == Code::kInvalidArgument;
  if (!schema_failed || tokenizing.has_tokenizer()) return result;
  Schema bytes;
  bytes.notes.push_back(fmt::format(
      "A record is unlike those sampled, so the run began again unparsed. {}",
      MessageWithFlags(*result.error)));
  return Measure(input, options, std::move(bytes), tokenizing);
}

}  // namespace pipeline::cli
