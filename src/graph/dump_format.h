// What the writer and the reader of tfdbg2 dumps share. A dump is six TFRecord
// files of DebugEvent messages, whose names differ only in their suffix.

#ifndef PIPELINE_GRAPH_DUMP_FORMAT_H_
#define PIPELINE_GRAPH_DUMP_FORMAT_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal::dump {

inline constexpr const char* kMetadata = ".metadata";
inline constexpr const char* kSourceFiles = ".source_files";
inline constexpr const char* kStackFrames = ".stack_frames";
inline constexpr const char* kGraphs = ".graphs";
// The files that record the running of ops. Ours are empty.
inline constexpr std::array kRunSuffixes = {".execution",
                                            ".graph_execution_traces"};

// Field numbers, by message.
struct EventTag {
  static constexpr uint32_t kWallTime = 1, kMetadata = 3, kSourceFile = 4,
                            kStackFrame = 6, kOp = 7, kGraph = 8;
};
struct MetadataTag {
  static constexpr uint32_t kVersion = 1, kFileVersion = 2, kRunId = 3;
};
struct SourceFileTag {
  static constexpr uint32_t kPath = 1, kHostName = 2, kLines = 3;
};
struct StackFrameTag {
  static constexpr uint32_t kId = 1, kPlace = 2;
};
struct PlaceTag {
  static constexpr uint32_t kFileIndex = 1, kLine = 2, kFunction = 4;
};
struct GraphTag {
  static constexpr uint32_t kId = 1, kName = 2;
};

inline constexpr std::string_view kDumpVersion = "debug.Event:1";
// Our dumps have this in place of TensorFlow's version.
inline constexpr const char* kWriter = "infeed";

// Our dumps' run id is a digest of their events. It shows what checksums
// cannot: a file cut between two records, or left over from another dump.
class Digest {
 public:
  void Add(std::string_view event);
  std::string ToString() const;

 private:
  uint64_t value_ = 0;
};

// The dumps in `folder`, as their files' names less the suffix. Sorted.
std::vector<std::string> FindDumps(const std::string& folder);

}  // namespace pipeline::internal::dump

#endif  // PIPELINE_GRAPH_DUMP_FORMAT_H_
