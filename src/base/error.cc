#include "pipeline/error.h"

#include <array>
#include <new>
#include <utility>

#include "pipeline/filespec.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/base/url.h"

namespace pipeline {
namespace {

// Marks travel inside a message's text, so they survive being formatted into a
// longer one. They begin with a tag that no other text has, so that a user's
// own control characters stay text. An op's mark has no setting.
// python/infeed/_error.py reads marks too.
constexpr std::string_view kMarkTag = "\1infeed-mark:";

std::string Mark(std::string_view setting, std::string_view words) {
  return fmt::format("{}{}\2{}\3", kMarkTag, Escaped(setting), Escaped(words));
}

std::vector<MessagePart> SplitAtMarks(std::string_view message) {
  using enum MessagePart::Kind;
  std::vector<MessagePart> parts;
  while (true) {
    const size_t tag = message.find(kMarkTag);
    const size_t middle = message.find('\2', tag);
    const size_t end = message.find('\3', middle);
    const size_t begin = end == message.npos ? end : tag;
    if (!message.empty() && begin > 0)
      parts.push_back(
          {kText, Escaped(message.substr(0, begin), KeepControls::kLineFeeds)});
    if (end == message.npos) return parts;
    const std::string setting =
        Escaped(message.substr(0, middle).substr(tag + kMarkTag.size()));
    const size_t equals = setting.find('=');
    parts.push_back({setting.empty() ? kOp : kOption,
                     Escaped(message.substr(middle + 1, end - middle - 1)),
                     setting.substr(0, equals),
                     equals == setting.npos ? "" : setting.substr(equals + 1)});
    message.remove_prefix(end + 1);
  }
}

std::string WithoutMarks(std::string_view message) {
  std::string text;
  for (const MessagePart& part : SplitAtMarks(message)) text += part.text;
  return text;
}

}  // namespace

std::string Option(std::string_view words, std::string_view setting) {
  std::string name(setting.empty() ? words : setting);
  std::erase(name, '`');
  return Mark(name, words);
}

std::string_view CodeName(Code code) {
  static constexpr std::array<std::string_view, 15> kNames = {
      "Cancelled",        "Unknown",           "InvalidArgument",
      "DeadlineExceeded", "NotFound",          "AlreadyExists",
      "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
      "Aborted",          "OutOfRange",        "Unimplemented",
      "Internal",         "Unavailable",       "DataLoss"};
  return kNames.at(static_cast<size_t>(code) - 1);
}

Error::Error(Code code, std::string_view message)
    : std::runtime_error(
          fmt::format("{}: {}", CodeName(code), WithoutMarks(message))),
      code_(code) {
  if (message.find(kMarkTag) != message.npos)
    marked_ = std::make_shared<const std::string>(message);
}

Error::Error(Code code, std::string_view message, RecordPlace place)
    : Error(code, message) {
  place.file = RedactUrl(place.file);
  place_ = std::make_shared<const RecordPlace>(std::move(place));
}

std::string_view Error::message() const {
  return std::string_view(what()).substr(CodeName(code_).size() + 2);
}

std::vector<MessagePart> Error::parts() const {
  return SplitAtMarks(marked_message());
}

namespace internal {

std::string MarkAsOp(std::string_view words) { return Mark("", words); }

void FailInFile(std::string_view name, const Error& error) {
  Fail(error.code(), "{}: {}", Quote(name), error.marked_message());
}

void RethrowFailedAllocation() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {
    return;
  }
}

// Saved states hold what this gives, so it must stay as it is. Error escapes
// the other characters that are unsafe to print.
std::string Quote(std::string_view text) {
  std::string quoted = "'";
  // A URL may also stand within it, as after a stray space.
  for (const char c : RedactUrlsIn(RedactUrl(text))) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      quoted += fmt::format("\\x{:02x}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + "'";
}

}  // namespace internal
}  // namespace pipeline
