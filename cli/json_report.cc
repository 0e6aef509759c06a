#include <nlohmann/json.hpp>

#include "cli/messages.h"
#include "cli/report.h"

namespace pipeline::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string ValidUtf8(std::string_view text) {
  return Escaped(text, KeepControls::kAll);
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
}

Json ErrorJson(const std::optional<Error>& error) {
  if (!error) return nullptr;
  Json json = {{"code", CodeName(error->code())},
               {"message", MessageWithFlags(*error)}};
  if (const RecordPlace* place = error->place()) {
    json["file"] = ValidUtf8(place->file);
    json["record"] = place->record < 0 ? Json() : Json(place->record);
    json["offset"] = place->offset < 0 ? Json() : Json(place->offset);
  }
  return json;
}

Json SkippedJson(const std::vector<Skipped>& errors) {
  Json list = Json::array();
  for (const Skipped& fault : errors) {
    Json json = ErrorJson(fault.error);
    json["end_offset"] = fault.end_offset ? Json(*fault.end_offset) : Json();
    list.push_back(json);
  }
  return list;
}

Json TextsJson(const std::vector<std::string>& texts) {
  Json list = Json::array();
  for (const std::string& text : texts) list.push_back(ValidUtf8(text));
  return list;
}

Json NameOrNull(const std::string& name) {
  return name.empty() ? Json() : Json(ValidUtf8(name));
}

template <typename Fields>
Json MediaJson(const Fields& fields) {
  Json list = Json::array();
  for (const auto& [name, media] : fields) {
    list.push_back({{"name", ValidUtf8(name)}, {"media", MediaName(media)}});
  }
  return list;
}

Json HistogramJson(const Histogram& lengths) {
  if (lengths.count() == 0) return nullptr;
  return {{"count", lengths.count()},      {"total", lengths.total()},
          {"min", lengths.min()},          {"max", lengths.max()},
          {"mean", lengths.mean()},        {"p50", lengths.Percentile(50)},
          {"p90", lengths.Percentile(90)}, {"p99", lengths.Percentile(99)}};
}

Json TallyJson(const Tally& tally) {
  Json json = Json::object();
  for (const auto& [name, count] : tally) json[ValidUtf8(name)] = count;
  return json;
}

// Each key is left out if there is nothing of its kind.
void AddMediaJson(const MediaSurvey& survey, Json& json) {
  if (const ImageSurvey& images = survey.images; images.count() > 0) {
    json["images"] = {{"count", images.count()},
                      {"formats", TallyJson(images.formats)},
                      {"modes", TallyJson(images.modes)},
                      {"height", HistogramJson(images.heights)},
                      {"width", HistogramJson(images.widths)},
                      {"rotated", images.rotated}};
  }
  if (const AudioSurvey& audio = survey.audio; audio.count > 0) {
    json["audio"] = {{"count", audio.count},
                     {"formats", TallyJson(audio.formats)},
                     {"rates", TallyJson(audio.rates)},
                     {"channels", TallyJson(audio.channels)},
                     {"milliseconds", HistogramJson(audio.milliseconds)},
                     {"seconds", audio.seconds}};
  }
  if (!survey.unreadable.empty())
    json["unreadable"] = TallyJson(survey.unreadable);
}

// Lists, not objects: two names may be the same once they are escaped.
Json SummariesJson(const FeatureSummaries& features) {
  Json list = Json::array();
  for (const auto& [name, feature] : features) {
    Json json = {
        {"name", ValidUtf8(name)},
        {"type", feature.types.empty() ? Json() : Json(TypeName(feature))},
        {"present", feature.present},
        {"without_kind", feature.without_kind},
        {"length", HistogramJson(feature.lengths)},
        {"string_bytes", HistogramJson(feature.string_bytes)},
    };
    if (const auto media = feature.MainMedia())
      json["media"] = MediaName(*media);
    if (!feature.headers.empty()) AddMediaJson(feature.headers, json);
    if (feature.steps.count() > 0) json["steps"] = HistogramJson(feature.steps);
    list.push_back(json);
  }
  return list;
}

Json FeaturesJson(const Features& features) {
  Json list = Json::array();
  for (const auto& [name, feature] : features) {
    list.push_back(
        {{"name", ValidUtf8(name)}, {"type", DTypeName(feature.dtype)}});
  }
  return list;
}

Json RunJson(const BenchRun& run) {
  Json json = {{"threads", run.threads}};
  json.update(Json::parse(run.figures.ToJson()));
  json["bytes_read"] = run.stats.bytes_read;
  json["megabytes_per_second"] = run.MegabytesPerSecond();
  json["tokens"] = run.tokens ? Json(*run.tokens) : Json();
  json["tokens_per_second"] = run.tokens ? Json(run.TokensPerSecond()) : Json();
  json["padding_share"] = run.PaddingShare();
  json["stats"] = Json::parse(run.stats.ToJson());
  return json;
}

Json EvictionJson(const std::optional<Eviction>& eviction) {
  if (!eviction) return nullptr;
  return {{"evicted", eviction->complete()},
          {"cached_bytes", eviction->cached_bytes},
          {"unchecked_files", eviction->unchecked_files},
          {"remote_files", eviction->remote_files}};
}

}  // namespace

std::string JsonReport(const BenchResult& result) {
  const BenchOptions& options = result.options;
  Json json = {
      {"format", result.format->name},
      {"files", result.files},
      {"file_bytes", result.file_bytes},
      {"batch_size", options.batch_size},
      {"shuffle", options.shuffle},
      {"shuffle_global", options.shuffle_global},
      {"memory", options.memory ? Json(*options.memory) : Json()},
      {"passes", options.timing.passes},
      {"features", FeaturesJson(result.schema.features)},
      {"sequences", FeaturesJson(result.schema.sequences)},
      {"decoded", MediaJson(result.schema.media)},
      {"tokenized", NameOrNull(result.tokenized)},
      {"cold", EvictionJson(result.eviction)},
  };
  json.update(RunJson(result.runs.back()));
  json["runs"] = Json::array();
  for (const BenchRun& run : result.runs) json["runs"].push_back(RunJson(run));
  json["notes"] = TextsJson(result.notes);
  json["error"] = ErrorJson(result.error);
  return Dump(json);
}

std::string JsonReport(const Inspection& inspection) {
  const Survey& survey = inspection.survey;
  Json files = Json::array();
  for (const InspectedFile& file : inspection.files) {
    files.push_back({
        {"name", ValidUtf8(file.name)},
        {"bytes", file.bytes},
        {"format", file.HasFormat() ? Json(inspection.format->name) : Json()},
        {"compression",
         file.compression ? Json(CompressionName(*file.compression)) : Json()},
        {"records", file.records},
        {"error", ErrorJson(file.error)},
    });
  }
  Json followed = Json::array();
  for (const auto& [name, media] : inspection.followed) {
    followed.push_back(Json{{"name", ValidUtf8(name)}});
    AddMediaJson(media, followed.back());
  }
  return Dump({
      {"format", inspection.format->name},
      {"files", files},
      {"records", survey.records()},
      {"limited", inspection.limited},
      {"payload", inspection.format->records == RecordKind::kSerialized &&
                          inspection.tokenized.empty()
                      ? Json(survey.Payload())
                      : Json()},
      {"other_records", survey.others},
      {"record_bytes", HistogramJson(survey.record_bytes)},
      {"tokenized", NameOrNull(inspection.tokenized)},
      {"tokens", HistogramJson(inspection.tokens.value_or(Histogram()))},
      {"features", SummariesJson(survey.features)},
      {"sequences", SummariesJson(survey.sequences)},
      {"untracked_features", survey.untracked},
      {"followed", followed},
  });
}

std::string JsonReport(const Verification& result) {
  return Dump({
      {"format", result.format->name},
      {"files", result.files},
      {"file_bytes", result.file_bytes},
      {"decoded", MediaJson(result.decoded)},
      {"records", result.records},
      {"followed", result.followed ? Json(*result.followed) : Json()},
      {"errors", SkippedJson(result.errors)},
      {"complete", result.complete},
      {"notes", TextsJson(result.notes)},
  });
}

std::string JsonReport(const Conversion& result) {
  Json shards = Json::array();
  for (const WrittenShard& shard : result.shards) {
    shards.push_back({{"name", ValidUtf8(shard.name)},
                      {"records", shard.records},
                      {"bytes", shard.bytes}});
  }
  return Dump({
      {"format", result.format->name},
      {"output", ValidUtf8(result.spec)},
      {"records", result.records},
      {"tokenized", NameOrNull(result.tokenized)},
      {"tokens", result.tokens ? Json(*result.tokens) : Json()},
      {"shards", shards},
      {"features", FeaturesJson(result.features)},
      {"classes", TextsJson(result.classes)},
      {"skipped", SkippedJson(result.skipped)},
      {"notes", TextsJson(result.notes)},
  });
}

std::string JsonReport(const IndexSummary& summary) {
  return Dump({
      {"files", summary.files},
      {"files_indexed", summary.files_indexed},
      {"records", summary.records},
      {"index_bytes", summary.index_bytes},
  });
}

std::string JsonReport(const GraphDump& dump) {
  Json ops = Json::array();
  for (const GraphOpCreation& op : dump.ops) {
    Json trace = Json::array();
    for (const Location& at : StackTrace(op, dump.frames)) {
      trace.push_back({{"file", ValidUtf8(at.file)},
                       {"line", at.line},
                       {"function", ValidUtf8(at.function)}});
    }
    const CodeLocation& location = op.code_location();
    ops.push_back({
        {"op_type", op.op_type()},
        {"op_name", op.op_name()},
        {"graph_name", op.graph_name()},
        {"graph_id", op.graph_id()},
        {"device_name", op.device_name()},
        {"input_names", op.input_names()},
        {"num_outputs", op.num_outputs()},
        {"code_location",
         {{"host_name", location.host_name},
          {"stack_frame_ids", location.stack_frame_ids}}},
        {"output_tensor_ids", op.output_tensor_ids()},
        {"stack_trace", trace},
    });
  }
  return Dump({{"ops", ops}});
}

}  // namespace pipeline::cli
