// LoaderStats, the trace and a BenchmarkResult, as JSON.

#include <unistd.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "pipeline/benchmark.h"
#include "src/base/fail.h"
#include "src/report/report.h"
#include "src/report/stats_text.h"

namespace pipeline {
namespace internal {
namespace {

using StatsJson = nlohmann::ordered_json;

StatsJson OrNull(std::optional<double> value) {
  return value ? StatsJson(*value) : StatsJson();
}

std::string AsciiJson(const StatsJson& json) {
  return json.dump(-1, ' ', true, StatsJson::error_handler_t::replace);
}

StatsJson OpJson(const OpStats& op) {
  static constexpr std::array kKinds = {"source", "stage", "callback", "queue"};
  StatsJson json;
  json["kind"] = kKinds.at(static_cast<size_t>(op.kind));
  json["location"] = FullPlaceText(op.location);
  json["inputs"] = op.inputs;
  json["data"] = op.data;
  json["concurrency"] = op.concurrency;
  json["workers"] = op.workers;
  json["records"] = op.records;
  json["bytes"] = op.bytes;
  json["tasks"] = op.tasks;
  json["cpu_seconds"] = op.cpu_seconds;
  json["driver_seconds"] = op.driver_seconds;
  json["worker_seconds"] = op.worker_seconds;
  json["blocked_seconds"] = op.blocked_seconds;
  json["lock_seconds"] = op.lock_seconds;
  json["awaited_seconds"] = OrNull(op.awaited_seconds);
  json["buffer_fill"] = OrNull(op.buffer_fill);
  json["padding_share"] = OrNull(op.padding_share);
  json["done_by"] = op.done_by;
  json["mixed"] = StatsJson::object();
  for (const MixInputStats& input : op.mixed) {
    json["mixed"][input.name] = {{"weight", input.weight},
                                 {"records", input.records},
                                 {"share", input.share},
                                 {"repeats", input.repeats},
                                 {"length", input.length}};
  }
  return json;
}

StatsJson VerdictJson(const Verdict& verdict) {
  static constexpr std::array kLimits = {"unknown", "consumer", "op",
                                         "storage", "driver",   "ranks"};
  StatsJson json;
  json["input_bound"] = verdict.input_bound();
  json["limit"] = kLimits.at(static_cast<size_t>(verdict.limit));
  json["op"] = verdict.op;
  json["text"] = verdict.text;
  return json;
}

}  // namespace

std::string TraceJson(const LoaderStats& stats, const Trace& trace) {
  static constexpr std::array kCategories = {"task", "step", "decide", "wait"};
  const int process = getpid();
  // An event at a time, since a tree of them all would be large.
  std::string text =
      fmt::format(R"({{"otherData":{{"dropped_events":{}}},"traceEvents":[)"
                  "\n",
                  trace.dropped) +
      AsciiJson({{"ph", "M"},
                 {"pid", process},
                 {"name", "process_name"},
                 {"args", {{"name", "infeed"}}}});
  std::map<int32_t, ThreadRole> threads;
  // Backwards, so that of two that start together the outer one comes first.
  for (size_t i = trace.events.size(); i-- > 0;) {
    const TraceEvent& event = trace.events[i];
    threads.try_emplace(event.thread, event.role);
    StatsJson json = {{"ph", "X"}, {"pid", process}, {"tid", event.thread}};
    json["ts"] = static_cast<double>(event.start) / 1e3;
    json["dur"] = static_cast<double>(event.end - event.start) / 1e3;
    json["cat"] = kCategories.at(static_cast<size_t>(event.kind));
    if (event.op >= 0) {
      json["name"] = stats.ops[event.op].name;
      json["args"]["made at"] = PlaceText(stats.ops[event.op].location);
    } else {
      json["name"] = event.kind == TraceEvent::Kind::kWait ? "waiting for input"
                                                           : "Loader";
    }
    text += ",\n" + AsciiJson(json);
  }
  for (const auto& [thread, role] : threads) {
    StatsJson json = {{"ph", "M"}, {"pid", process}, {"tid", thread}};
    json["name"] = "thread_name";
    json["args"]["name"] = RoleName(role);
    text += ",\n" + AsciiJson(json);
  }
  return text + "\n]}\n";
}

}  // namespace internal

std::string LoaderStats::ToJson() const {
  internal::StatsJson json;
  json["elements"] = elements;
  json["records_read"] = records_read;
  json["records_dropped"] = records_dropped;
  json["bytes_read"] = bytes_read;
  json["files_completed"] = files_completed;
  json["wait_seconds"] = wait_seconds;
  json["elements_left"] = elements_left;
  json["records_left"] = records_left;
  json["padding_batches"] = padding_batches;
  json["loop_seconds"] = loop_seconds;
  json["first_wait_seconds"] = first_wait_seconds;
  json["ranks_wait_seconds"] = ranks_wait_seconds;
  json["wait_share"] = wait_share();
  json["threads"] = threads;
  json["cpu_seconds"] = cpu_seconds;
  json["driver_seconds"] = driver_seconds;
  json["driver_share"] = driver_share();
  json["padding_share"] = internal::OrNull(padding_share);
  json["ops"] = internal::StatsJson::object();
  for (const OpStats& op : ops) json["ops"][op.name] = internal::OpJson(op);
  json["verdict"] = internal::VerdictJson(verdict());
  return internal::AsciiJson(json);
}

std::string BenchmarkResult::ToJson() const {
  internal::StatsJson json;
  json["records"] = records;
  json["batches"] = batches;
  json["passes_completed"] = passes_completed;
  json["limited"] = limited;
  json["seconds"] = seconds;
  json["records_per_second"] = records_per_second;
  json["batches_per_second"] = batches_per_second;
  json["first_batch_ms"] = first_batch_ms;
  json["latency_p50_ms"] = latency_p50_ms;
  json["latency_p90_ms"] = latency_p90_ms;
  json["latency_p99_ms"] = latency_p99_ms;
  json["latency_max_ms"] = latency_max_ms;
  json["step_ms"] = step_ms;
  json["wait_share"] = wait_share;
  json["cpu_seconds"] = cpu_seconds;
  json["start_memory_bytes"] = start_memory_bytes;
  json["peak_memory_bytes"] = peak_memory_bytes;
  json["processes"] = processes;
  return internal::AsciiJson(json);
}

}  // namespace pipeline
