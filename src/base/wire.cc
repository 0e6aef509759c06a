#include "src/base/wire.h"

#include <protozero/varint.hpp>

#include "src/base/fail.h"

namespace pipeline::internal {

void FailWire(std::string_view what) {
  FailArgument("The bytes are not a valid protobuf message: {}.", what);
}

void WireReader::FailCut() { FailWire("a field runs past the end"); }

uint64_t TakeVarint(const char*& next, const char* end) {
  try {
    return protozero::decode_varint(&next, end);
  } catch (const protozero::exception&) {
    FailWire("a varint does not end");
  }
}

void WireReader::ReadOther(int depth) {
  if (tag_ < 8 || tag_ > UINT32_MAX) FailWire("a field number is impossible");
  switch (static_cast<WireType>(tag_ & 7)) {
    case WireType::kVarint: {
      const char* first = next_;
      number_ = ReadVarint();
      bytes_ = {first, next_};
      return;
    }
    case WireType::kFixed64:
      return Take(8);
    case WireType::kBytes:
      return Take(ReadVarint());
    case WireType::kFixed32:
      return Take(4);
    case WireType::kStartGroup:
      return SkipGroup(depth + 1);
    default:
      FailWire("a field's wire type is impossible");
  }
}

void WireReader::SkipGroup(int depth) {
  constexpr int kMaxDepth = 100;  // As in protobuf.
  if (depth > kMaxDepth) FailWire("groups are nested too deeply");
  const uint64_t start_tag = tag_;
  while ((tag_ = ReadVarint()) != start_tag + 1) ReadOther(depth);
  tag_ = start_tag;
}

}  // namespace pipeline::internal
