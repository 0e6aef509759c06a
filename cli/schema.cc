#include "cli/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "cli/survey.h"
#include "pipeline/error.h"

namespace pipeline::cli {
namespace {

constexpr size_t kSampleFiles = 16;
constexpr size_t kSampleRecords = 4096;
constexpr size_t kSampleBytes = size_t{16} << 20;

// The first records of files that are spread evenly over the list.
Survey Sample(std::vector<FileInfo> files) {
  std::erase_if(files, [](const FileInfo& file) { return file.size == 0; });
  const size_t count = std::min(files.size(), kSampleFiles);
  Survey survey;
  for (size_t i = 0; i < count; ++i) {
    size_t records = 0;
    size_t bytes = 0;
    try {
      ForEachRecord(files[i * files.size() / count].name,
                    [&](std::string_view record) {
                      survey.Add(record);
                      bytes += record.size();
                      return ++records < kSampleRecords / count &&
                             bytes < kSampleBytes / count;
                    });
    } catch (const Error&) {
      // The run meets the same fault, and reports it after the good records.
    }
  }
  return survey;
}

// `taken` has the names that are in use already.
Features Choose(const FeatureSummaries& summaries, const Features& taken,
                std::vector<std::string>& notes) {
  Features chosen;
  for (const auto& entry : summaries) {
    const auto& [name, summary] = entry;
    const auto same_name = [&](const auto& f) {
      return f.first == entry.first;
    };
    const char* problem = nullptr;
    if (summary.types.empty()) {
      problem = "it has no type in any record sampled";
    } else if (summary.types.size() > 1) {
      problem = "its type differs from record to record";
    } else if (name.empty()) {
      problem = "a field needs a name";
    } else if (std::any_of(taken.begin(), taken.end(), same_name)) {
      problem = "this sequence has the name of a context feature";
    }
    if (problem != nullptr) {
      notes.push_back(fmt::format("'{}' is not parsed: {}.", name, problem));
    } else {
      chosen.emplace_back(name, Feature{summary.types.begin()->first, {-1}});
    }
  }
  return chosen;
}

}  // namespace

Schema InferSchema(const std::vector<FileInfo>& files) {
  const Survey survey = Sample(files);
  Schema schema;
  if (survey.others > 0) {
    schema.notes.push_back(
        fmt::format("{} of the {} records sampled are not Examples.",
                    survey.others, survey.records()));
    return schema;
  }
  schema.features = Choose(survey.features, {}, schema.notes);
  schema.sequences = Choose(survey.sequences, schema.features, schema.notes);
  if (survey.untracked > 0) {
    schema.notes.emplace_back(
        "There are too many feature names, so only the first ones are parsed.");
  }
  return schema;
}

}  // namespace pipeline::cli
