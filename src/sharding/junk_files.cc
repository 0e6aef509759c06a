#include "src/sharding/junk_files.h"

#include <algorithm>
#include <array>

#include "src/base/ascii.h"

namespace pipeline::internal {
namespace {

constexpr auto kJunkNames = std::to_array<std::string_view>({
    // macOS
    "__macosx",
    "icon\r",
    ".ds_store",
    ".appledouble",
    ".fseventsd",
    ".spotlight-v100",
    ".temporaryitems",
    ".trashes",
    // Windows
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    // Linux, file servers and tools
    "lost+found",
    "@eadir",
    "#recycle",
    ".git",
    ".ipynb_checkpoints",
});

}  // namespace

bool IsJunkFile(std::string_view name) {
  return name.starts_with("._") || name.starts_with(".Trash-") ||
         name.ends_with(":Zone.Identifier") ||
         std::ranges::any_of(kJunkNames, [name](std::string_view junk) {
           return EqualsLowered(name, junk);
         });
}

bool IsJunkPath(std::string_view path) {
  for (size_t slash = 0; (slash = path.find('/')) != path.npos;) {
    if (IsJunkFile(path.substr(0, slash))) return true;
    path.remove_prefix(slash + 1);
  }
  return path.starts_with('.') || IsJunkFile(path);
}

}  // namespace pipeline::internal
