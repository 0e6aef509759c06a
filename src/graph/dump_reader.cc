#include <functional>
#include <set>
#include <utility>

#include "pipeline/graph.h"
#include "src/base/fail.h"
#include "src/base/wire.h"
#include "src/formats/tfrecord/tfrecord.h"
#include "src/graph/dump_format.h"
#include "src/readers/scanner.h"

namespace pipeline {
namespace internal::dump {
namespace {

constexpr size_t kBlockBytes = size_t{128} << 10;

// The last value of a field, as protobuf takes it.
std::optional<std::string_view> Find(std::string_view message, uint32_t tag) {
  std::optional<std::string_view> value;
  for (WireReader field(message); field.Next();) {
    if (field.Is(tag)) value = field.bytes();
  }
  return value;
}

std::string Text(std::string_view message, uint32_t tag) {
  return std::string(Find(message, tag).value_or(""));
}

int32_t Number(std::string_view message, uint32_t tag) {
  uint64_t value = 0;
  for (WireReader field(message); field.Next();) {
    if (field.Is(tag, WireType::kVarint)) value = field.number();
  }
  return static_cast<int32_t>(value);
}

std::string_view Content(std::string_view event, uint32_t tag,
                         std::string_view what) {
  const std::optional<std::string_view> content = Find(event, tag);
  if (!content) Fail(Code::kDataLoss, "The event holds no {}.", what);
  return *content;
}

// Adds one set of six files to a GraphDump.
class DumpReader {
 public:
  DumpReader(std::string prefix, GraphDump& dump)
      : prefix_(std::move(prefix)), dump_(&dump) {}

  void Read() {
    ReadMetadata();
    Each(kSourceFiles, [this](auto event) { AddSource(event); });
    Each(kStackFrames, [this](auto event) { AddFrame(event); });
    Each(kGraphs, [this](auto event) { AddGraphOrOp(event); });
    for (const char* suffix : kRunSuffixes) Each(suffix, [](auto) {});
    CheckDigest();
  }

 private:
  void Each(const char* suffix,
            const std::function<void(std::string_view)>& use) {
    const std::string path = prefix_ + suffix;
    Scanner scanner(*format_, {Compression::kNone}, *pool_, kBlockBytes);
    Bookmark at;
    try {
      scanner.Open(path);
      while (const std::optional<std::string_view> event = scanner.Next()) {
        digest_.Add(*event);
        use(*event);
        at = scanner.bookmark();
      }
    } catch (const Error& error) {
      if (error.code() == Code::kNotFound) {
        Fail(Code::kDataLoss, "The dump lacks its file {}.", Quote(path));
      }
      const bool is_damage = error.code() == Code::kInvalidArgument;
      throw Error(is_damage ? Code::kDataLoss : error.code(),
                  fmt::format("{}, record {} at offset {}: {}", Quote(path),
                              at.record, at.offset, error.message()),
                  {path, at.record, at.offset});
    }
  }

  void AddSource(std::string_view event) {
    const auto source = Content(event, EventTag::kSourceFile, "source file");
    std::vector<std::string> lines;
    for (WireReader field(source); field.Next();) {
      if (field.Is(SourceFileTag::kLines)) lines.emplace_back(field.bytes());
    }
    paths_.push_back(Text(source, SourceFileTag::kPath));
    dump_->sources[paths_.back()] = std::move(lines);
  }

  void AddFrame(std::string_view event) {
    const auto frame = Content(event, EventTag::kStackFrame, "stack frame");
    const std::string place = Text(frame, StackFrameTag::kPlace);
    const int32_t index = Number(place, PlaceTag::kFileIndex);
    if (index < 0 || index >= std::ssize(paths_)) {
      Fail(Code::kDataLoss,
           "The frame is in source file {}, but the dump has only {}.", index,
           paths_.size());
    }
    dump_->frames[Text(frame, StackFrameTag::kId)] = {
        paths_[index], Number(place, PlaceTag::kLine),
        Text(place, PlaceTag::kFunction)};
  }

  // This file also describes devices, which are of no use here.
  void AddGraphOrOp(std::string_view event) {
    if (const auto graph = Find(event, EventTag::kGraph)) {
      graph_ids_.insert(Text(*graph, GraphTag::kId));
    }
    const std::optional<std::string_view> bytes = Find(event, EventTag::kOp);
    if (!bytes) return;
    GraphOpCreation op = GraphOpCreation::Parse(*bytes);
    const auto fail = [&](std::string_view what, const std::string& id) {
      Fail(Code::kDataLoss, "The dump lacks the {} {} of the op {}.", what,
           Quote(id), Quote(op.op_name()));
    };
    if (!graph_ids_.contains(op.graph_id())) fail("graph", op.graph_id());
    for (const std::string& id : op.code_location().stack_frame_ids) {
      if (!dump_->frames.contains(id)) fail("stack frame", id);
    }
    dump_->ops.push_back(std::move(op));
  }

  // First, since the other files of another version might mean anything.
  void ReadMetadata() {
    std::optional<std::string> version;
    Each(kMetadata, [&](std::string_view event) {
      const auto metadata = Content(event, EventTag::kMetadata, "metadata");
      version = Text(metadata, MetadataTag::kFileVersion);
      if (Text(metadata, MetadataTag::kVersion) == kWriter) {
        saved_digest_ = Text(metadata, MetadataTag::kRunId);
      }
    });
    digest_ = {};  // It covers only the other files.
    if (!version) {
      Fail(Code::kDataLoss, "The file {} is empty.",
           Quote(prefix_ + kMetadata));
    }
    if (*version != kDumpVersion) {
      Fail(Code::kFailedPrecondition,
           "The dump {} has the format version {}, but this release reads only "
           "{}.",
           Quote(prefix_ + ".*"), Quote(*version), Quote(kDumpVersion));
    }
  }

  void CheckDigest() const {
    if (saved_digest_ && *saved_digest_ != digest_.ToString()) {
      Fail(Code::kDataLoss,
           "The files {} are not as they were written: one was cut short, or "
           "belongs to another dump.",
           Quote(prefix_ + ".*"));
    }
  }

  std::string prefix_;
  GraphDump* dump_;
  std::shared_ptr<const Format> format_ = TFRecordFormat();
  std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(kBlockBytes);
  Digest digest_;
  std::optional<std::string> saved_digest_;  // Only our own dumps have one.
  std::vector<std::string> paths_;
  std::set<std::string> graph_ids_;
};

}  // namespace
}  // namespace internal::dump

GraphDump ReadGraphDump(const std::string& folder) {
  const std::vector<std::string> prefixes = internal::dump::FindDumps(folder);
  if (prefixes.empty()) {
    internal::Fail(Code::kNotFound,
                   "{} is not a folder with a tfdbg2 dump: there is no "
                   "*.metadata file in it.",
                   internal::Quote(folder));
  }
  GraphDump dump;
  for (const std::string& prefix : prefixes) {
    internal::dump::DumpReader(prefix, dump).Read();
  }
  return dump;
}

}  // namespace pipeline
