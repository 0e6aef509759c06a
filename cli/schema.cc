#include "cli/schema.h"

#include <fmt/core.h>

#include <algorithm>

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
        survey.Add(record, input.format().records);
        if (survey.record_bytes.total() >= enough) break;
      }
    } catch (const Error&) {
      // The run meets the same fault, and reports it after the good records.
    }
  }
  return survey;
}

// Only a field that is one string in a record can be decoded.
void ChooseMedia(const Survey& survey, RecordKind kind, Outliers outliers,
                 Schema& schema) {
  const int64_t records = survey.records() - survey.others;
  const int64_t may_lack = outliers == Outliers::kReject ? records / 10 : 0;
  for (const auto& [name, summary] : survey.features) {
    std::optional<Media> media = summary.MainMedia();
    // A member named as an image is decoded as one, even if it is an error
    // page.
    if (!media && kind == RecordKind::kMembers &&
        outliers == Outliers::kReject &&
        name.ends_with(Extension("." + name))) {  // Not so if compressed.
      media = MediaOfName("." + name);
    }
    if (!media || name.empty()) continue;
    if (summary.lengths.max() == 1 &&
        summary.lengths.total() + may_lack >= records) {
      schema.media[name] = *media;
    } else {
      schema.notes.push_back(fmt::format(
          "'{}' is not decoded: records have none of it, or several.", name));
    }
  }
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
  for (const auto& [name, summary] : summaries) {
    const char* problem = nullptr;
    if (summary.types.empty()) {
      problem = "it has no type in any record sampled";
    } else if (summary.types.size() > 1) {
      problem = "its type differs from record to record";
    } else if (name.empty()) {
      problem = "a field needs a name";
    } else if (std::ranges::count(taken, name, &Features::value_type::first) >
               0) {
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

Dataset Decode(const Dataset& records, const std::string& field, Media media,
               const DecodeOptions& options) {
  if (media == Media::kImage) {
    return records.DecodeImage(field, {.max_pixels = options.max_pixels},
                               NoLocation());
  }
  if (media == Media::kAudio) {
    // Clips may differ, since a pipeline can resample them.
    return records.DecodeAudio(
        field,
        {.rate = kAny, .channels = kAny, .max_samples = options.max_samples},
        NoLocation());
  }
  return records.DecodeNpy(field, {}, NoLocation());
}

std::string UnusedName(std::string name, std::set<std::string>& names) {
  while (!names.insert(name).second) name += "_length";
  return name;
}

std::map<std::string, std::string> Schema::StepLengths() const {
  std::set<std::string> names;
  for (const auto& [name, feature] : features) names.insert(name);
  for (const auto& [name, feature] : sequences) names.insert(name);
  std::map<std::string, std::string> lengths;
  for (const auto& [name, feature] : sequences) {
    lengths[name] = UnusedName(name, names);
  }
  return lengths;
}

Dataset Schema::Parse(const Dataset& records) const {
  if (empty()) return records;
  if (sequences.empty()) return records.ParseExample(features, NoLocation());
  return records.ParseSequenceExample(
      features, sequences,
      {.allow_missing = true, .step_lengths = StepLengths()}, NoLocation());
}

Schema InferSchema(const Input& input, Outliers outliers) {
  const RecordKind kind = input.format().records;
  if (kind == RecordKind::kWholeFile) return SchemaOfWholeFiles(input.files());
  Schema schema;
  if (kind == RecordKind::kMembers || kind == RecordKind::kColumns) {
    ChooseMedia(Sample(input), kind, outliers, schema);
  }
  if (kind != RecordKind::kSerialized) return schema;
  const Survey survey = Sample(input);
  const int64_t odd = outliers == Outliers::kReject ? survey.records() / 10 : 0;
  if (survey.others > odd) {
    schema.notes.push_back(
        fmt::format("{} of the {} records sampled are not Examples.",
                    survey.others, survey.records()));
    return schema;
  }
  schema.features = Choose(survey.features, {}, schema.notes);
  schema.sequences = Choose(survey.sequences, schema.features, schema.notes);
  ChooseMedia(survey, kind, outliers, schema);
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
