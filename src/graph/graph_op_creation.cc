// The GraphOpCreation message: its builder and its wire format.

#include <protozero/pbf_writer.hpp>
#include <utility>

#include "pipeline/graph.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/base/wire.h"

namespace pipeline {
namespace {

using Builder = GraphOpCreation::Builder;
using internal::WireReader;
using internal::WireType;

enum Tag : uint32_t {
  kOpType = 1,
  kOpName = 2,
  kGraphName = 3,
  kGraphId = 4,
  kDeviceName = 5,
  kInputNames = 6,
  kNumOutputs = 7,
  kCodeLocation = 8,
  kOutputTensorIds = 9,
};
enum LocationTag : uint32_t { kHostName = 1, kStackFrameIds = 2 };

template <typename T>
void Append(std::vector<T>& list, std::vector<T> more) {
  // `more` is a copy, because they may be one list.
  list.insert(list.end(), more.begin(), more.end());
}

void Replace(std::string& value, const std::string& other) {
  if (!other.empty()) value = other;
}

void CheckText(std::string_view field, std::string_view text) {
  if (internal::IsUtf8(text)) return;
  internal::FailArgument("A GraphOpCreation's {} must be UTF-8, but is {}.",
                         field, internal::Quote(internal::ToUtf8(text)));
}

void CheckTexts(const GraphOpCreation& op) {
  CheckText("op_type", op.op_type());
  CheckText("op_name", op.op_name());
  CheckText("graph_name", op.graph_name());
  CheckText("graph_id", op.graph_id());
  CheckText("device_name", op.device_name());
  for (const std::string& name : op.input_names()) {
    CheckText("input name", name);
  }
  CheckText("host_name", op.code_location().host_name);
  for (const std::string& id : op.code_location().stack_frame_ids) {
    CheckText("stack frame id", id);
  }
}

void ParseLocation(std::string_view bytes, CodeLocation& location) {
  for (WireReader field(bytes); field.Next();) {
    if (field.Is(kHostName)) {
      location.host_name = field.bytes();
    } else if (field.Is(kStackFrameIds)) {
      location.stack_frame_ids.emplace_back(field.bytes());
    } else {
      location.unknown_fields += field.raw();
    }
  }
}

void ParsePacked(std::string_view bytes, std::vector<int32_t>& numbers) {
  const char* end = bytes.data() + bytes.size();
  for (const char* next = bytes.data(); next != end;) {
    numbers.push_back(static_cast<int32_t>(internal::TakeVarint(next, end)));
  }
}

void AddText(protozero::pbf_writer& writer, uint32_t tag,
             const std::string& text) {
  if (!text.empty()) writer.add_string(tag, text);
}

std::string SerializeLocation(const CodeLocation& location) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  AddText(writer, kHostName, location.host_name);
  for (const std::string& id : location.stack_frame_ids) {
    writer.add_string(kStackFrameIds, id);
  }
  return bytes + location.unknown_fields;
}

}  // namespace

GraphOpCreation GraphOpCreation::Parse(std::string_view bytes) {
  GraphOpCreation op;
  for (WireReader field(bytes); field.Next();) {
    if (field.Is(kOpType)) {
      op.op_type_ = field.bytes();
    } else if (field.Is(kOpName)) {
      op.op_name_ = field.bytes();
    } else if (field.Is(kGraphName)) {
      op.graph_name_ = field.bytes();
    } else if (field.Is(kGraphId)) {
      op.graph_id_ = field.bytes();
    } else if (field.Is(kDeviceName)) {
      op.device_name_ = field.bytes();
    } else if (field.Is(kInputNames)) {
      op.input_names_.emplace_back(field.bytes());
    } else if (field.Is(kNumOutputs, WireType::kVarint)) {
      op.num_outputs_ = static_cast<int32_t>(field.number());
    } else if (field.Is(kCodeLocation)) {
      op.has_code_location_ = true;
      ParseLocation(field.bytes(), op.code_location_);
    } else if (field.Is(kOutputTensorIds) ||
               field.Is(kOutputTensorIds, WireType::kVarint)) {
      ParsePacked(field.bytes(), op.output_tensor_ids_);
    } else {
      op.unknown_fields_ += field.raw();
    }
  }
  CheckTexts(op);
  return op;
}

std::string GraphOpCreation::Serialize() const {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  AddText(writer, kOpType, op_type_);
  AddText(writer, kOpName, op_name_);
  AddText(writer, kGraphName, graph_name_);
  AddText(writer, kGraphId, graph_id_);
  AddText(writer, kDeviceName, device_name_);
  for (const std::string& name : input_names_) {
    writer.add_string(kInputNames, name);
  }
  if (num_outputs_ != 0) writer.add_int32(kNumOutputs, num_outputs_);
  if (has_code_location_) {
    writer.add_message(kCodeLocation, SerializeLocation(code_location_));
  }
  writer.add_packed_int32(kOutputTensorIds, output_tensor_ids_.begin(),
                          output_tensor_ids_.end());
  return bytes + unknown_fields_;
}

Builder GraphOpCreation::ToBuilder() const { return Builder(*this); }

Builder& Builder::SetOpType(std::string value) {
  message_.op_type_ = std::move(value);
  return *this;
}

Builder& Builder::SetOpName(std::string value) {
  message_.op_name_ = std::move(value);
  return *this;
}

Builder& Builder::SetGraphName(std::string value) {
  message_.graph_name_ = std::move(value);
  return *this;
}

Builder& Builder::SetGraphId(std::string value) {
  message_.graph_id_ = std::move(value);
  return *this;
}

Builder& Builder::SetDeviceName(std::string value) {
  message_.device_name_ = std::move(value);
  return *this;
}

Builder& Builder::SetInputNames(std::vector<std::string> values) {
  message_.input_names_ = std::move(values);
  return *this;
}

Builder& Builder::SetNumOutputs(int32_t value) {
  message_.num_outputs_ = value;
  return *this;
}

Builder& Builder::SetCodeLocation(CodeLocation value) {
  message_.code_location_ = std::move(value);
  message_.has_code_location_ = true;
  return *this;
}

Builder& Builder::SetOutputTensorIds(std::vector<int32_t> values) {
  message_.output_tensor_ids_ = std::move(values);
  return *this;
}

Builder& Builder::AddInputName(std::string value) {
  message_.input_names_.push_back(std::move(value));
  return *this;
}

Builder& Builder::AddOutputTensorId(int32_t value) {
  message_.output_tensor_ids_.push_back(value);
  return *this;
}

Builder& Builder::ClearCodeLocation() {
  message_.code_location_ = {};
  message_.has_code_location_ = false;
  return *this;
}

Builder& Builder::Clear() {
  message_ = {};
  return *this;
}

Builder& Builder::MergeFrom(const GraphOpCreation& other) {
  Replace(message_.op_type_, other.op_type_);
  Replace(message_.op_name_, other.op_name_);
  Replace(message_.graph_name_, other.graph_name_);
  Replace(message_.graph_id_, other.graph_id_);
  Replace(message_.device_name_, other.device_name_);
  Append(message_.input_names_, other.input_names_);
  if (other.num_outputs_ != 0) message_.num_outputs_ = other.num_outputs_;
  if (other.has_code_location_) MergeCodeLocation(other.code_location_);
  Append(message_.output_tensor_ids_, other.output_tensor_ids_);
  message_.unknown_fields_ += other.unknown_fields_;
  return *this;
}

Builder& Builder::MergeCodeLocation(const CodeLocation& other) {
  CodeLocation& location = message_.code_location_;
  Replace(location.host_name, other.host_name);
  Append(location.stack_frame_ids, other.stack_frame_ids);
  location.unknown_fields += other.unknown_fields;
  message_.has_code_location_ = true;
  return *this;
}

GraphOpCreation Builder::Build() const {
  CheckTexts(message_);
  // The one place where a caller supplies wire format.
  for (WireReader field(message_.code_location_.unknown_fields);
       field.Next();) {
  }
  return message_;
}

}  // namespace pipeline
