#include "src/graph/dump_format.h"

#include <set>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/io/crc32c.h"
#include "src/sharding/glob.h"

namespace pipeline::internal::dump {

void Digest::Add(std::string_view event) {
  value_ = Hash({value_, event.size(), MaskedCrc32c(event)});
}

std::string Digest::ToString() const { return fmt::format("{:016x}", value_); }

std::vector<std::string> FindDumps(const std::string& folder) {
  if (folder.empty()) FailArgument("The name of the dump's folder is empty.");
  const std::string inside =
      EscapeGlob(folder) + (folder.ends_with('/') ? "" : "/");
  std::set<std::string> prefixes;
  // TensorFlow takes any metadata file for a dump's. The second pattern finds
  // a dump that has lost its own.
  for (const auto& pattern : {std::string("*") + kMetadata,
                              std::string("tfdbg_events.*") + kGraphs}) {
    for (const std::string& name : Glob(inside + pattern, Dots::kHidden)) {
      prefixes.insert(name.substr(0, name.rfind('.')));
    }
  }
  return {prefixes.begin(), prefixes.end()};
}

}  // namespace pipeline::internal::dump
