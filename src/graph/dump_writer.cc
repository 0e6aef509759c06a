#include <chrono>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <set>
#include <utility>

#include "pipeline/dataset.h"
#include "pipeline/files.h"
#include "pipeline/graph.h"
#include "pipeline/tfrecord.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/secrets.h"
#include "src/base/text.h"
#include "src/base/url.h"
#include "src/graph/dump_format.h"

namespace pipeline {
namespace internal::dump {
namespace {

using protozero::pbf_writer;
using Events = std::vector<std::string>;
using StringPair = std::pair<std::string, std::string>;

// Always the same, so that a dump replaces the last: TensorFlow refuses a
// folder with two.
constexpr const char* kPrefix = "tfdbg_events.infeed";

void CheckInputs(const GraphOpCreation& op) {
  for (const std::string& input : op.input_names()) {
    const size_t colon = input.find(':');
    if (colon == std::string::npos || colon + 1 == input.size() ||
        input.find_first_not_of("0123456789", colon + 1) != std::string::npos) {
      FailArgument("The input {} of the op {} is not of the form name:slot.",
                   Quote(input), Quote(op.op_name()));
    }
  }
}

void AddLines(const std::string& path, pbf_writer& source) {
  std::string text;
  try {
    text = ToUtf8(RedactUrlsIn(HideSecrets(ReadFile(path))));
  } catch (const Error&) {
    return;  // Such as "<stdin>", or a program built on another machine.
  }
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = TakeUntil(rest, '\n');
    if (line.ends_with('\r')) line.remove_suffix(1);
    source.add_string(SourceFileTag::kLines, line.data(), line.size());
  }
}

// Orders events as TensorFlow's reader needs: each before any that names it.
class DumpWriter {
 public:
  void Add(const GraphOpCreation& op, const StackFrames& frames) {
    if (op.op_name().empty() || op.graph_id().empty()) {
      FailArgument(
          "An op in a dump needs a name and a graph id, but one has the name "
          "{} and the graph id {}.",
          Quote(op.op_name()), Quote(op.graph_id()));
    }
    const auto [known, is_new] =
        ops_.try_emplace({op.graph_id(), op.op_name()}, &op);
    if (*known->second != op) {
      FailArgument("Two different ops of one graph are named {}.",
                   Quote(op.op_name()));
    }
    if (!is_new) return;
    CheckInputs(op);
    const std::vector<Location> trace = StackTrace(op, frames);
    for (size_t i = 0; i < trace.size(); ++i) {
      AddFrame(op.code_location().stack_frame_ids[i],
               op.code_location().host_name, trace[i]);
    }
    AddGraph(op);
    graphs_.push_back(Event(EventTag::kOp, op.Serialize()));
  }

  void Write(const std::string& prefix) const {
    Digest digest;
    // Nothing is replaced until everything is ready.
    std::vector<RecordWriter> files;
    const auto add_file = [&](const char* suffix, const Events& events) {
      files.emplace_back(prefix + suffix);
      for (const std::string& event : events) {
        files.back().Write(event);
        digest.Add(event);
      }
    };
    add_file(kSourceFiles, sources_);
    add_file(kStackFrames, frames_);
    add_file(kGraphs, graphs_);
    for (const char* suffix : kRunSuffixes) add_file(suffix, {});
    add_file(kMetadata, {Metadata(digest)});
    for (RecordWriter& file : files) file.Close();
  }

 private:
  std::string Event(uint32_t tag, const std::string& message) const {
    std::string bytes;
    pbf_writer event(bytes);
    event.add_double(EventTag::kWallTime, now_.count());
    event.add_message(tag, message);
    return bytes;
  }

  std::string Metadata(const Digest& digest) const {
    std::string bytes;
    pbf_writer metadata(bytes);
    metadata.add_string(MetadataTag::kVersion, kWriter);
    metadata.add_string(MetadataTag::kFileVersion, kDumpVersion.data(),
                        kDumpVersion.size());
    metadata.add_string(MetadataTag::kRunId, digest.ToString());
    return Event(EventTag::kMetadata, bytes);
  }

  void AddGraph(const GraphOpCreation& op) {
    if (!graph_ids_.insert(op.graph_id()).second) return;
    std::string bytes;
    pbf_writer graph(bytes);
    graph.add_string(GraphTag::kId, op.graph_id());
    graph.add_string(GraphTag::kName, op.graph_name());
    graphs_.push_back(Event(EventTag::kGraph, bytes));
  }

  int32_t SourceIndex(const std::string& host, const std::string& path) {
    const auto [known, is_new] = source_indexes_.try_emplace(
        {host, ToUtf8(path)}, static_cast<int32_t>(sources_.size()));
    if (is_new) {
      std::string bytes;
      pbf_writer source(bytes);
      source.add_string(SourceFileTag::kPath, ToUtf8(path));
      source.add_string(SourceFileTag::kHostName, host);
      AddLines(path, source);
      sources_.push_back(Event(EventTag::kSourceFile, bytes));
    }
    return known->second;
  }

  void AddFrame(const std::string& id, const std::string& host,
                const Location& at) {
    if (!frame_ids_.insert(id).second) return;
    std::string place_bytes;
    pbf_writer place(place_bytes);
    place.add_int32(PlaceTag::kFileIndex, SourceIndex(host, at.file));
    place.add_int32(PlaceTag::kLine, at.line);
    place.add_string(PlaceTag::kFunction, ToUtf8(at.function));
    std::string bytes;
    pbf_writer frame(bytes);
    frame.add_string(StackFrameTag::kId, id);
    frame.add_message(StackFrameTag::kPlace, place_bytes);
    frames_.push_back(Event(EventTag::kStackFrame, bytes));
  }

  const std::chrono::duration<double> now_ =
      std::chrono::system_clock::now().time_since_epoch();
  std::map<StringPair, const GraphOpCreation*> ops_;
  std::map<StringPair, int32_t> source_indexes_;
  std::set<std::string> frame_ids_;
  std::set<std::string> graph_ids_;
  Events sources_;
  Events frames_;
  Events graphs_;
};

}  // namespace
}  // namespace internal::dump

void DumpGraph(const std::vector<GraphOpCreation>& ops,
               const std::string& folder, const StackFrames& frames) {
  namespace dump = internal::dump;
  const std::string name = std::string("/") + dump::kPrefix;
  for (const std::string& found : dump::FindDumps(folder)) {
    if (found.ends_with(name)) continue;
    internal::Fail(Code::kAlreadyExists,
                   "The folder holds another program's dump, {}, and "
                   "TensorFlow cannot open a folder with two.",
                   internal::Quote(found + ".*"));
  }
  dump::DumpWriter writer;
  for (const GraphOpCreation& op : ops) writer.Add(op, frames);
  writer.Write(folder + name);
}

void Dataset::DumpGraph(const std::string& folder) const {
  pipeline::DumpGraph(Graph(), folder);
}

}  // namespace pipeline
