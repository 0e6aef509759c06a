#include "src/formats/example/example_wire.h"

#include <array>

#include "kernels/varint.h"

namespace pipeline::internal {

FeatureKind FeatureView::KindOf(DType dtype) {
  if (IsString(dtype)) return FeatureKind::kBytes;
  if (dtype == DType::kFloat32) return FeatureKind::kFloat;
  return dtype == DType::kInt64 ? FeatureKind::kInt64 : FeatureKind::kNone;
}

std::string_view FeatureView::KindName(FeatureKind kind) {
  static constexpr std::array kNames = {"nothing", "bytes", "float32", "int64"};
  return kNames.at(static_cast<size_t>(kind));
}

void FeatureView::Clear() {
  kind_ = FeatureKind::kNone;
  parts_.clear();
  bytes_ = 0;
}

void FeatureView::SetToEntry(const MapEntry& entry) {
  Clear();
  if (entry.kind != FeatureKind::kNone) {
    kind_ = entry.kind;
    return AddPart(entry.run);
  }
  for (WireReader part(entry.bytes); part.Next();) {
    if (part.Is(2)) Merge(part.bytes());
  }
}

void FeatureView::Merge(std::string_view feature) {
  for (WireReader list(feature); list.Next();) {
    for (const FeatureKind kind :
         {FeatureKind::kInt64, FeatureKind::kFloat, FeatureKind::kBytes}) {
      if (!list.Is(static_cast<uint32_t>(kind))) continue;
      if (kind != kind_) Clear();
      kind_ = kind;
      AddList(list.bytes());
      break;
    }
  }
}

void FeatureView::AddList(std::string_view list) {
  for (WireReader value(list); value.Next();) {
    if (value.Is(1) ||
        (kind_ == FeatureKind::kInt64 && value.Is(1, WireType::kVarint)) ||
        (kind_ == FeatureKind::kFloat && value.Is(1, WireType::kFixed32))) {
      AddPart(value.bytes());
    }
  }
}

void FeatureView::AddPart(std::string_view part) {
  if (kind_ == FeatureKind::kFloat && part.size() % sizeof(float) != 0) {
    FailWire("a list of floats ends inside one");
  }
  parts_.emplace_back(part.data(), part.size());
  bytes_ += part.size();
}

size_t FeatureView::room() const {
  if (kind_ == FeatureKind::kInt64) return bytes_ + kVarintSlack;
  return kind_ == FeatureKind::kFloat ? bytes_ / sizeof(float) : parts_.size();
}

size_t FeatureView::Decode(void* out) const {
  if (kind_ == FeatureKind::kInt64) {
    size_t count = 0;
    for (const std::string_view part : parts_) {
      count += UnpackVarints(part, static_cast<int64_t*>(out) + count);
    }
    return count;
  }
  if (kind_ == FeatureKind::kFloat) {
    auto* next = static_cast<char*>(out);
    for (const std::string_view part : parts_) {
      next += part.copy(next, part.size());
    }
  } else {
    std::uninitialized_copy(parts_.begin(), parts_.end(),
                            static_cast<std::string_view*>(out));
  }
  return room();
}

}  // namespace pipeline::internal
