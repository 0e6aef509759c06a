// Telling what a file is, by its bytes and by its name.

#include <algorithm>

#include "pipeline/pipeline.h"
#include "src/sharding/matches.h"
#include "tests/fuzz/harness.h"

namespace pipeline::fuzz {
namespace {

using std::string_literals::operator""s;

void CheckNamesOfShards(const std::string& text) {
  std::vector<FileInfo> files;
  for (const std::string_view name : Split(text.c_str(), '\n')) {
    files.push_back({std::string(name)});
    TypeOfName(name);
  }
  std::sort(
      files.begin(), files.end(),
      [](const FileInfo& a, const FileInfo& b) { return a.name < b.name; });
  Attempt([&] { internal::CheckMatches("*", files); });
}

void FuzzSniff(Input& input) {
  const std::string& file = input.body();
  CheckNamesOfShards(file);
  const FileType type = SniffFile(file, std::ssize(file));
  Require(type.title.empty() == (type.kind == FileKind::kUnknown),
          "a kind has a title");

  const std::string path = Scratch("sniffed");
  WriteFile(path, file);
  bool accepted = false;
  Attempt([&] {
    static_cast<void>(ReadFixedLength(path, 1));
    accepted = true;
  });
  const bool is_records = type.kind == FileKind::kUnknown || !type.sure ||
                          type.kind >= FileKind::kWebPage;
  // The source looks at less, so it may miss what only later bytes show.
  Require(accepted == is_records || file.size() > 512,
          "just what is plainly something else is refused");
}

const Registration kSniffTarget(
    {"sniff", FuzzSniff, [] {
       return Strings{
           "\x93NUMPY\1\0\x76\0{}"s,
           "\0\0\x08\2\0\0\0\1\0\0\0\2ab"s,
           "\x88\xd8\x34\1\1\0\0\0"s,
           "RIFF\0\0\0\0WAVE"s,
           "\xef\xbb\xbf {\"a\": 1}\n{}",
           "<?xml?><Error><Code>",
           "t-00-of-03.csv.gz\nt-02-of-03.csv.gz\nu_1_of_1\nu_1_of_1.1",
           "a.tar\na.tar.bak\nb.tar.0123ABCD"};
     }});

}  // namespace
}  // namespace pipeline::fuzz
