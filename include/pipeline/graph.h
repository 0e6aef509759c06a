// The record that every op (source, stage, queue or reader) gets when it is
// made: TensorFlow's GraphOpCreation message. Lists of records can be drawn,
// and written to or read from tfdbg2 dumps. All functions are thread-safe; a
// Builder is not.
//
// In an op's own record:
//
//   op_name            The first free one of "Batch", "Batch_1", and so on. In
//                      a reader's `name`, each colon becomes an underscore.
//   graph_name         "infeed".
//   graph_id           One for each process. A forked child keeps it.
//   device_name        "/job:localhost/replica:0/task:0/device:CPU:0".
//   input_names        Each as "name:0". A queue or a reader has none.
//   num_outputs        1.
//   code_location      The host, and the caller's frame: "file:line:function".
//   output_tensor_ids  The op's number in the process.

#ifndef PIPELINE_GRAPH_H_
#define PIPELINE_GRAPH_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/location.h"

namespace pipeline {

struct CodeLocation {
  std::string host_name{};
  std::vector<std::string> stack_frame_ids{};  // Outermost first.
  std::string unknown_fields{};                // In wire format.

  bool operator==(const CodeLocation&) const = default;
};

// Immutable.
class GraphOpCreation {
 public:
  class Builder;

  // Throws InvalidArgument if the bytes are not such a message. Fields that it
  // does not know are kept, and Serialize() writes them last.
  static GraphOpCreation Parse(std::string_view bytes);
  std::string Serialize() const;

  Builder ToBuilder() const;

  const std::string& op_type() const { return op_type_; }
  const std::string& op_name() const { return op_name_; }
  const std::string& graph_name() const { return graph_name_; }
  const std::string& graph_id() const { return graph_id_; }
  const std::string& device_name() const { return device_name_; }
  // Each is "name:slot".
  const std::vector<std::string>& input_names() const { return input_names_; }
  int32_t num_outputs() const { return num_outputs_; }
  bool has_code_location() const { return has_code_location_; }
  // Empty if there is none.
  const CodeLocation& code_location() const { return code_location_; }
  const std::vector<int32_t>& output_tensor_ids() const {
    return output_tensor_ids_;
  }
  const std::string& unknown_fields() const { return unknown_fields_; }

  bool operator==(const GraphOpCreation&) const = default;

 private:
  std::string op_type_;
  std::string op_name_;
  std::string graph_name_;
  std::string graph_id_;
  std::string device_name_;
  std::vector<std::string> input_names_;
  int32_t num_outputs_ = 0;
  bool has_code_location_ = false;
  CodeLocation code_location_;
  std::vector<int32_t> output_tensor_ids_;
  std::string unknown_fields_;
};

class GraphOpCreation::Builder {
 public:
  Builder() = default;
  explicit Builder(GraphOpCreation start) : message_(std::move(start)) {}

  Builder& SetOpType(std::string value);
  Builder& SetOpName(std::string value);
  Builder& SetGraphName(std::string value);
  Builder& SetGraphId(std::string value);
  Builder& SetDeviceName(std::string value);
  Builder& SetInputNames(std::vector<std::string> values);
  Builder& SetNumOutputs(int32_t value);
  Builder& SetCodeLocation(CodeLocation value);
  Builder& SetOutputTensorIds(std::vector<int32_t> values);

  Builder& AddInputName(std::string value);
  Builder& AddOutputTensorId(int32_t value);

  Builder& ClearOpType() { return SetOpType({}); }
  Builder& ClearOpName() { return SetOpName({}); }
  Builder& ClearGraphName() { return SetGraphName({}); }
  Builder& ClearGraphId() { return SetGraphId({}); }
  Builder& ClearDeviceName() { return SetDeviceName({}); }
  Builder& ClearInputNames() { return SetInputNames({}); }
  Builder& ClearNumOutputs() { return SetNumOutputs(0); }
  Builder& ClearCodeLocation();
  Builder& ClearOutputTensorIds() { return SetOutputTensorIds({}); }
  // Every field, unknown ones too.
  Builder& Clear();

  // As in protobuf: a single value replaces the present one unless it is empty
  // or 0, lists and unknown fields are appended, and code locations are merged.
  Builder& MergeFrom(const GraphOpCreation& other);
  Builder& MergeCodeLocation(const CodeLocation& other);

  // Throws InvalidArgument if a string is not UTF-8, which protobuf requires.
  GraphOpCreation Build() const;

 private:
  GraphOpCreation message_;
};

// Stack frames by id. This library's ids spell out their own frame, so only
// records from elsewhere need such a table.
using StackFrames = std::map<std::string, Location>;

// The op's frames, outermost first. Throws InvalidArgument for an unknown id.
std::vector<Location> StackTrace(const GraphOpCreation& op,
                                 const StackFrames& frames = {});

// The line that made the op: its innermost frame outside any installed Python
// package, or else its innermost. Nothing if it has no frames.
std::optional<Location> MadeAt(const GraphOpCreation& op,
                               const StackFrames& frames = {});

// Graphviz source with a box per op and an arrow per input.
std::string ToDot(const std::vector<GraphOpCreation>& ops,
                  const StackFrames& frames = {});

// Writes a tfdbg2 dump, with the text of each source file that can be read. A
// record that is listed twice is written once. It replaces an earlier dump of
// this library's in `folder`, and throws AlreadyExists if another is there.
// Records that TensorFlow's reader would refuse are an InvalidArgument.
void DumpGraph(const std::vector<GraphOpCreation>& ops,
               const std::string& folder, const StackFrames& frames = {});

struct GraphDump {
  std::vector<GraphOpCreation> ops{};
  StackFrames frames{};
  // The lines of each source file, by name; none if the writer had none.
  std::map<std::string, std::vector<std::string>> sources{};
};

// Reads every tfdbg2 dump in `folder`, this library's or TensorFlow's. Throws
// NotFound if there is none, and DataLoss if a part is damaged or missing.
// Executions and tensor values are verified, but not returned. TensorFlow's
// dumps have no digest, so one that is cut between records only looks shorter.
GraphDump ReadGraphDump(const std::string& folder);

}  // namespace pipeline

#endif  // PIPELINE_GRAPH_H_
