#include "cli/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "cli/survey.h"
#include "pipeline/error.h"
#include "pipeline/loader.h"

namespace pipeline::cli {
namespace {

constexpr size_t kSampleFiles = 16;
constexpr size_t kSampleRecords = 4096;
constexpr size_t kSampleBytes = size_t{16} << 20;

// The first records of files that are spread evenly over the list.
Survey Sample(const Input& input) {
  std::vector<FileInfo> files = input.files();
  std::erase_if(files, [](const FileInfo& file) { return file.size == 0; });
  const size_t count = std::min(files.size(), kSampleFiles);
  Survey survey;
  for (size_t i = 0; i < count; ++i) {
    const int64_t enough = survey.record_bytes.total() +
                           static_cast<int64_t>(kSampleBytes / count);
    const auto records = static_cast<int64_t>(kSampleRecords / count);
    try {
      const Dataset source = input.Read({&files[i * files.size() / count], 1});
      Loader loader(source.SkipErrors(records).Take(records),
                    {.threads = 1, .on_warning = [](const std::string&) {}});
      for (const Element& record : loader) {
        survey.Add(record, input.format());
        if (survey.record_bytes.total() >= enough) break;
      }
    } catch (const Error&) {
      // The run meets the same fault, and reports it after the good records.
    }
  }
  return survey;
}

// Only a field that is one string in every record can be decoded.
std::map<std::string, Media> MediaIn(const Survey& survey) {
  std::map<std::string, Media> fields;
  for (const auto& [name, summary] : survey.features) {
    const std::optional<Media> media = summary.MainMedia();
    if (media && !name.empty() && summary.lengths.count() == survey.records() &&
        summary.lengths.min() == 1 && summary.lengths.max() == 1) {
      fields[name] = *media;
    }
  }
  return fields;
}

Schema SchemaOfWholeFiles(const std::vector<FileInfo>& files) {
  Schema schema;
  const std::optional<Media> media = MediaOfName(files[0].name);
  for (const FileInfo& file : files) {
    if (MediaOfName(file.name) == media) continue;
    schema.notes.push_back(
        fmt::format("Nothing is decoded, since '{}' and '{}' differ in kind.",
                    RedactUrl(files[0].name), RedactUrl(file.name)));
    return schema;
  }
  if (media) schema.media["value"] = *media;
  return schema;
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

Schema Schema::OnlyMedia() const {
  Schema schema;
  schema.media = media;
  for (const auto& feature : features) {
    if (media.contains(feature.first)) schema.features.push_back(feature);
  }
  return schema;
}

Schema InferSchema(const Input& input) {
  const FileFormat format = input.format();
  if (format == FileFormat::kFiles) return SchemaOfWholeFiles(input.files());
  Schema schema;
  if (format == FileFormat::kTar || format == FileFormat::kParquet) {
    schema.media = MediaIn(Sample(input));
  }
  if (format != FileFormat::kTFRecord) return schema;
  const Survey survey = Sample(input);
  if (survey.others > 0) {
    schema.notes.push_back(
        fmt::format("{} of the {} records sampled are not Examples.",
                    survey.others, survey.records()));
    return schema;
  }
  schema.features = Choose(survey.features, {}, schema.notes);
  schema.sequences = Choose(survey.sequences, schema.features, schema.notes);
  schema.media = MediaIn(survey);
  for (auto& [name, feature] : schema.features) {
    if (schema.media.contains(name)) feature.shape = {};
  }
  if (survey.untracked > 0) {
    schema.notes.emplace_back(
        "There are too many feature names, so only the first ones are parsed.");
  }
  return schema;
}

}  // namespace pipeline::cli
