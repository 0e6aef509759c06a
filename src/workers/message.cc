#include "src/workers/message.h"

#include <cstring>

#include "src/base/bytes.h"
#include "src/base/fail.h"

namespace pipeline::internal {
namespace {

void CheckMessage(bool whole) {
  if (!whole) Fail(Code::kInternal, "A message to or from a worker is cut.");
}

}  // namespace

void MessageWriter::Attach(std::string_view bytes) {
  Number(bytes.size());
  if (bytes.empty()) return;
  if (IsPartOf(bytes, in_place_))
    return Number(bytes.data() - in_place_.data());
  Number(attached_);
  attached_ += bytes.size();
  std::string_view* last = parts_.empty() ? nullptr : &parts_.back();
  if (last != nullptr && last->data() + last->size() == bytes.data()) {
    *last = {last->data(), last->size() + bytes.size()};
  } else {
    parts_.push_back(bytes);
  }
}

void MessageWriter::CopyTo(char* out) const {
  if (out != in_place_.data()) in_place_.copy(out, in_place_.size());
  out += in_place_.size();
  for (const std::string_view part : parts_) out += part.copy(out, part.size());
  out += numbers_.copy(out, numbers_.size());
  const uint64_t start = attached_;
  std::memcpy(out, &start, sizeof start);
}

MessageReader::MessageReader(std::string_view message) {
  CheckMessage(message.size() >= sizeof(uint64_t));
  const size_t end = message.size() - sizeof(uint64_t);
  const auto start = LoadUnaligned<uint64_t>(message.data() + end);
  CheckMessage(start <= end);
  attached_ = message.substr(0, start);
  rest_ = message.substr(start, end - start);
}

std::string_view MessageReader::Attachment() {
  const uint64_t size = TakeNumber();
  const uint64_t offset = size > 0 ? TakeNumber() : 0;
  CheckMessage(offset <= attached_.size() && size <= attached_.size() - offset);
  return attached_.substr(offset, size);
}

uint64_t MessageReader::TakeNumber() {
  return LoadUnaligned<uint64_t>(Take(sizeof(uint64_t)).data());
}

std::string_view MessageReader::Take(size_t size) {
  CheckMessage(size <= rest_.size());
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

}  // namespace pipeline::internal
