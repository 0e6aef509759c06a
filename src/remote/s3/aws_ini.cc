#include "src/remote/s3/aws_ini.h"

#include <ini.h>

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/text.h"

namespace pipeline::internal {
namespace {

// inih's limits are fixed when it is built, and are too low for AWS's files:
// 200 bytes for a line, where a session token has a thousand, and 49 for a
// section's name. So it is given only the head of each line. The rest, and the
// section's name, are put back when it reports a setting.
struct IniParse {
  std::string_view unread{};
  std::string_view section{};
  std::string_view tail{};  // Of this line, what inih was not given.
  size_t indent = 0;        // Of this line.
  std::string parent{};     // "s3." after `s3 =`, while lines are deeper.
  size_t parent_indent = 0;
  IniFile file{};
  std::exception_ptr error{};  // It must not pass through inih.
};

// Like fgets().
char* GiveIniLine(char* buffer, int size, void* user) {
  auto& parse = *static_cast<IniParse*>(user);
  if (parse.unread.empty()) return nullptr;
  const std::string_view raw = TakeUntil(parse.unread, '\n');
  // inih would take each indented line for more of the value before it. AWS's
  // tools allow indented settings, and no value that is used has more lines.
  std::string_view line = TrimSpace(raw);
  parse.indent = line.data() - raw.data();
  if (line.starts_with('[') && line.find(']') < line.size()) {
    parse.section = TrimSpace(line.substr(1, line.find(']') - 1));
    parse.parent.clear();
    line = "[]";
  } else if (parse.indent > 0 && line.find_first_of("=:") >= line.size()) {
    line = "";
  }
  // To inih, but not to AWS's tools, a ';' within a line may begin a comment.
  const std::string_view head =
      TrimSpace(line.substr(0, std::min<size_t>(size - 2, line.find(';', 1))));
  parse.tail = line.substr(head.size());
  buffer[head.copy(buffer, head.size())] = '\0';
  return buffer;
}

void AddIniSetting(IniParse& parse, const char* name, const char* head) {
  if (parse.section.empty()) return;
  const std::string key = Lowered(name);
  const std::string value(TrimSpace(std::string(head).append(parse.tail)));
  if (parse.indent <= parse.parent_indent) parse.parent.clear();
  parse.file[std::string(parse.section)][parse.parent + key] = value;
  if (parse.parent.empty() && value.empty()) {
    parse.parent = key + ".";
    parse.parent_indent = parse.indent;
  }
}

int OnIniSetting(void* user, const char* /*section*/, const char* name,
                 const char* value) {
  auto& parse = *static_cast<IniParse*>(user);
  try {
    AddIniSetting(parse, name, value);
  } catch (const std::exception&) {
    parse.error = std::current_exception();
  }
  return 1;
}

}  // namespace

IniFile ParseAwsIni(std::string_view text, std::string_view path) {
  text = WithoutByteOrderMark(text);
  IniParse parse = {.unread = text};
  const int line = ini_parse_stream(GiveIniLine, &parse, OnIniSetting, &parse);
  if (parse.error) std::rethrow_exception(parse.error);
  if (line < 0) throw std::bad_alloc();
  if (line > 0) {
    FailArgument(
        "Line {} of {} is not a [section], a `name = value` or a comment. The "
        "file must be UTF-8, with each value on one line.",
        line, Quote(path));
  }
  return std::move(parse.file);
}

}  // namespace pipeline::internal
