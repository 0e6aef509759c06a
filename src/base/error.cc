#include "pipeline/error.h"

#include <array>
#include <new>
#include <utility>

#include "pipeline/filespec.h"
#include "src/base/fail.h"
#include "src/base/text.h"
#include "src/base/url.h"

namespace pipeline {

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
          fmt::format("{}: {}", CodeName(code),
                      Escaped(message, KeepControls::kLineFeeds))),
      code_(code) {}

Error::Error(Code code, std::string_view message, RecordPlace place)
    : Error(code, message) {
  place.file = RedactUrl(place.file);
  place_ = std::make_shared<const RecordPlace>(std::move(place));
}

std::string_view Error::message() const {
  return std::string_view(what()).substr(CodeName(code_).size() + 2);
}

namespace internal {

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
