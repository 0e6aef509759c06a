#include "cli/survey.h"

#include <algorithm>
#include <array>
#include <optional>
#include <variant>

#include "pipeline/error.h"

namespace pipeline::cli {
namespace {

bool HasList(const SequenceExample& example) {
  const auto is_list = [](const FeatureValues& values) {
    return !std::holds_alternative<std::monostate>(values);
  };
  for (const auto& [name, values] : example.context) {
    if (is_list(values)) return true;
  }
  for (const auto& [name, steps] : example.sequences) {
    if (std::any_of(steps.begin(), steps.end(), is_list)) return true;
  }
  return false;
}

// Protobuf skips the fields that it does not know, so most other messages
// decode too. They yield no list, and what they do yield is not all their
// bytes.
std::optional<SequenceExample> AsExample(std::string_view record) {
  SequenceExample example;
  try {
    example = DecodeSequenceExample(record);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (record.empty() || HasList(example)) return example;
  const bool begins_with_known_field = record[0] == 0x0a || record[0] == 0x12;
  if (begins_with_known_field &&
      EncodeSequenceExample(example).size() >= record.size()) {
    return example;
  }
  return std::nullopt;
}

std::optional<Media> DecodableMedia(const FileType& type) {
  return type.decodable && type.sure ? MediaOfKind(type.kind) : std::nullopt;
}

void AddString(std::string_view string, FeatureSummary& summary) {
  summary.string_bytes.Add(std::ssize(string));
  const FileType type = SniffFile(string.substr(0, kSniffedBytes));
  if (const auto media = DecodableMedia(type)) ++summary.media[*media];
  summary.headers.Add(string, type);
}

void AddValues(const FeatureValues& values, FeatureSummary& summary) {
  const auto add_list = [&summary](DType dtype, size_t length) {
    ++summary.types[dtype];
    summary.lengths.Add(static_cast<int64_t>(length));
  };
  if (const auto* ints = std::get_if<Int64List>(&values)) {
    add_list(DType::kInt64, ints->size());
  } else if (const auto* floats = std::get_if<FloatList>(&values)) {
    add_list(DType::kFloat32, floats->size());
  } else if (const auto* strings = std::get_if<BytesList>(&values)) {
    add_list(DType::kString, strings->size());
    for (const std::string& string : *strings) AddString(string, summary);
  } else {
    ++summary.without_kind;
  }
}

}  // namespace

std::string_view MediaName(Media media) {
  constexpr std::array<std::string_view, 3> kNames = {"image", "audio",
                                                      "array"};
  return kNames.at(static_cast<size_t>(media));
}

std::optional<Media> MediaOfKind(FileKind kind) {
  if (kind == FileKind::kImage) return Media::kImage;
  if (kind == FileKind::kAudio) return Media::kAudio;
  if (kind == FileKind::kArray) return Media::kArray;
  return std::nullopt;
}

std::optional<Media> MediaOfName(const std::string& file) {
  const FileType type = TypeOfName(file);
  return type.decodable ? MediaOfKind(type.kind) : std::nullopt;
}

std::string TypeName(const FeatureSummary& feature) {
  std::string name;
  for (const auto& [dtype, count] : feature.types) {
    name.append(name.empty() ? "" : "|").append(DTypeName(dtype));
  }
  return name;
}

std::optional<Media> FeatureSummary::MainMedia() const {
  if (types.size() != 1 || !types.contains(DType::kString)) return std::nullopt;
  for (const auto& [kind, count] : media) {
    if (2 * count >= string_bytes.count()) return kind;
  }
  return std::nullopt;
}

void Survey::Add(const Element& record, RecordKind kind,
                 std::string_view added) {
  if (kind == RecordKind::kSerialized) {
    return AddSerialized(record.tensors()[0].scalar<std::string_view>());
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < record.fields().size(); ++i) {
    if (!added.empty() && record.fields()[i].name == added) continue;
    const Tensor& tensor = record.tensors()[i];
    FeatureSummary* summary = Track(features, record.fields()[i].name);
    if (summary == nullptr) continue;
    ++summary->types[tensor.dtype()];
    summary->lengths.Add(tensor.size());
    if (!IsString(tensor.dtype())) {
      bytes += static_cast<int64_t>(tensor.byte_size());
      continue;
    }
    for (const std::string_view string : tensor.flat<std::string_view>()) {
      AddString(string, *summary);
      bytes += std::ssize(string);
    }
  }
  record_bytes.Add(bytes);
}

void Survey::AddSerialized(std::string_view record) {
  record_bytes.Add(static_cast<int64_t>(record.size()));
  const std::optional<SequenceExample> example = AsExample(record);
  if (!example) {
    ++others;
    return;
  }
  if (!example->sequences.empty()) ++sequence_examples;
  for (const auto& [name, values] : example->context) {
    if (FeatureSummary* summary = Track(features, name)) {
      AddValues(values, *summary);
    }
  }
  for (const auto& [name, steps] : example->sequences) {
    if (FeatureSummary* summary = Track(sequences, name)) {
      summary->steps.Add(static_cast<int64_t>(steps.size()));
      for (const FeatureValues& step : steps) AddValues(step, *summary);
    }
  }
}

std::string_view Survey::Payload() const {
  if (records() == 0) return "none";
  if (others > 0) return others == records() ? "other" : "mixed";
  return sequence_examples > 0 ? "SequenceExample" : "Example";
}

FeatureSummary* Survey::Track(FeatureSummaries& summaries,
                              const std::string& name) {
  auto found = summaries.find(name);
  if (found == summaries.end()) {
    if (features.size() + sequences.size() == kMaxNames ||
        name_bytes_ + name.size() > kMaxNameBytes) {
      ++untracked;
      return nullptr;
    }
    name_bytes_ += name.size();
    found = summaries.try_emplace(name).first;
  }
  ++found->second.present;
  return &found->second;
}

}  // namespace pipeline::cli
