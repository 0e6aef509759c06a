#include "pipeline/example.h"

#include <protozero/pbf_writer.hpp>

#include "src/formats/example/example_wire.h"

namespace pipeline {
namespace {

using internal::FeatureKind;
using internal::FeatureView;

// protozero's nested writers drop an empty message, which here has a meaning.
void AddField(std::string& message, uint32_t field, std::string_view bytes) {
  protozero::pbf_writer(message).add_bytes(field, bytes.data(), bytes.size());
}

std::string EncodeFeature(const FeatureValues& values) {
  std::string list;
  FeatureKind kind = FeatureKind::kNone;
  if (const auto* ints = std::get_if<Int64List>(&values)) {
    kind = FeatureKind::kInt64;
    protozero::pbf_writer(list).add_packed_int64(1, ints->begin(), ints->end());
  } else if (const auto* floats = std::get_if<FloatList>(&values)) {
    kind = FeatureKind::kFloat;
    protozero::pbf_writer(list).add_packed_float(1, floats->begin(),
                                                 floats->end());
  } else if (const auto* strings = std::get_if<BytesList>(&values)) {
    kind = FeatureKind::kBytes;
    for (const std::string& string : *strings) AddField(list, 1, string);
  }
  std::string feature;
  if (kind != FeatureKind::kNone)
    AddField(feature, static_cast<uint32_t>(kind), list);
  return feature;
}

std::string EncodeSteps(const std::vector<FeatureValues>& steps) {
  std::string list;
  for (const FeatureValues& step : steps)
    AddField(list, 1, EncodeFeature(step));
  return list;
}

template <typename Map, typename Encode>
void AddMap(std::string& message, uint32_t field, const Map& map,
            const Encode& encode) {
  std::string entries;
  for (const auto& [key, value] : map) {
    std::string entry;
    AddField(entry, 1, key);
    AddField(entry, 2, encode(value));
    AddField(entries, 1, entry);
  }
  AddField(message, field, entries);
}

template <typename T>
std::vector<T> DecodeAs(const FeatureView& view) {
  std::vector<T> values(view.room());
  values.resize(view.Decode(values.data()));
  return values;
}

FeatureValues DecodeFeature(const FeatureView& view) {
  if (view.kind() == FeatureKind::kInt64) return DecodeAs<int64_t>(view);
  if (view.kind() == FeatureKind::kFloat) return DecodeAs<float>(view);
  if (view.kind() == FeatureKind::kNone) return {};
  const auto views = DecodeAs<std::string_view>(view);
  return BytesList(views.begin(), views.end());
}

}  // namespace

std::string EncodeExample(const Example& example) {
  std::string message;
  AddMap(message, internal::kFeaturesField, example, EncodeFeature);
  return message;
}

std::string EncodeSequenceExample(const SequenceExample& example) {
  std::string message = EncodeExample(example.context);
  AddMap(message, internal::kSequencesField, example.sequences, EncodeSteps);
  return message;
}

Example DecodeExample(std::string_view serialized) {
  Example example;
  FeatureView view;
  internal::ForEachEntry(
      serialized, internal::kFeaturesField,
      [&](std::string_view key, const internal::MapEntry& entry) {
        view.SetToEntry(entry);
        example[std::string(key)] = DecodeFeature(view);
      });
  return example;
}

SequenceExample DecodeSequenceExample(std::string_view serialized) {
  SequenceExample example = {DecodeExample(serialized), {}};
  FeatureView view;
  internal::ForEachEntry(
      serialized, internal::kSequencesField,
      [&](std::string_view key, const internal::MapEntry& entry) {
        std::vector<FeatureValues>& steps = example.sequences[std::string(key)];
        steps.clear();
        view.ForEachStep(entry.bytes,
                         [&] { steps.push_back(DecodeFeature(view)); });
      });
  return example;
}

}  // namespace pipeline
