// glob(3) is not used: it follows the host program's locale, and with
// GLOB_PERIOD it matches "." and "..".

#include "src/sharding/glob.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <deque>
#include <set>
#include <utility>

#include "src/base/parse.h"
#include "src/base/system/folder.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"
#include "src/sharding/junk_files.h"

namespace pipeline::internal {
namespace {

constexpr std::string_view kSpecial = "*?[\\";

class ScopedCLocale {
 public:
  ScopedCLocale()
      : locale_(newlocale(LC_ALL_MASK, "C", nullptr)),
        previous_(uselocale(locale_)) {}
  ScopedCLocale(const ScopedCLocale&) = delete;
  ScopedCLocale& operator=(const ScopedCLocale&) = delete;
  ~ScopedCLocale() {
    uselocale(previous_);
    freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t previous_;
};

bool IsAbsent() { return errno == ENOENT || errno == ENOTDIR; }

// Calls `use` with each entry that matches. `folder` is empty or ends in a
// slash.
template <typename Use>
void ForMatches(const std::string& folder, const std::string& pattern,
                Dots dots, const Use& use) {
  const char* path = folder.empty() ? "." : folder.c_str();
  const int flags = dots == Dots::kHidden ? FNM_PERIOD : 0;
  const bool listed = ForEachEntry(path, [&](const dirent& entry) {
    if (dots == Dots::kHidden && IsJunkFile(entry.d_name)) return;
    if (fnmatch(pattern.c_str(), entry.d_name, flags) == 0) use(entry);
  });
  if (!listed && !IsAbsent()) FailErrno("list", path);
}

// In order, which mostly leaves the whole sorted. The paths are made last, so
// that they also lie in order in memory for all the passes over them.
void AddMatches(const std::string& folder, const std::string& pattern,
                Dots dots, std::vector<std::string>& paths) {
  std::vector<std::string> names;
  ForMatches(folder, pattern, dots,
             [&](const dirent& entry) { names.emplace_back(entry.d_name); });
  std::sort(names.begin(), names.end());
  for (const std::string& name : names) {
    std::string& path = paths.emplace_back();
    path.reserve(folder.size() + name.size());
    path.append(folder).append(name);
  }
}

// Adds `root` and the folders below it, each once: under its own name if it has
// one there, and otherwise under that of the first link to it.
void AddFolders(const std::string& root, std::vector<std::string>& folders) {
  std::set<std::pair<dev_t, ino_t>> seen;
  // Links wait at the back, and the others go to the front.
  for (std::deque<std::string> waiting = {root}; !waiting.empty();) {
    const std::string folder = std::move(waiting.front());
    waiting.pop_front();
    struct stat info {};
    if (stat(folder.empty() ? "." : folder.c_str(), &info) != 0) {
      if (IsAbsent() || errno == ELOOP) continue;  // Such as a link to a file.
      FailErrno("examine", folder);
    }
    if (!seen.emplace(info.st_dev, info.st_ino).second) continue;
    folders.push_back(folder);
    std::vector<std::string> names;
    ForMatches(folder, "*", Dots::kHidden, [&](const dirent& entry) {
      if (entry.d_type != DT_REG) names.push_back(folder + entry.d_name);
    });
    std::sort(names.begin(), names.end());
    for (const std::string& name : names) {
      if (lstat(name.c_str(), &info) != 0) continue;
      if (S_ISDIR(info.st_mode)) waiting.push_front(name + "/");
      if (S_ISLNK(info.st_mode)) waiting.push_back(name + "/");
    }
  }
}

bool Exists(const std::string& path) {
  struct stat info {};
  if (lstat(path.c_str(), &info) == 0) return true;
  if (!IsAbsent()) FailErrno("examine", path);
  return false;
}

// By the rules that Glob() follows through folders.
bool MatchesPath(std::string_view pattern, std::string_view path, Dots dots) {
  if (pattern.empty() || path.empty()) return pattern.empty() && path.empty();
  const bool hide = dots == Dots::kHidden;
  const std::string_view whole_pattern = pattern;
  const std::string_view whole_path = path;
  const std::string part(TakeUntil(pattern, '/'));
  const std::string name(TakeUntil(path, '/'));
  const bool matches =
      !(hide && HasWildcard(part) && IsJunkFile(name)) &&
      fnmatch(part.c_str(), name.c_str(), hide ? FNM_PERIOD : 0) == 0;
  if (part != "**" || !hide) return matches && MatchesPath(pattern, path, dots);
  return MatchesPath(pattern.empty() ? "*" : pattern, whole_path, dots) ||
         (matches && MatchesPath(whole_pattern, path, dots));
}

// What every match begins with.
std::string LiteralPrefix(std::string_view pattern) {
  std::string prefix;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '\\' && i + 1 < pattern.size()) {
      ++i;
    } else if (kSpecial.find(pattern[i]) != std::string_view::npos) {
      break;
    }
    prefix += pattern[i];
  }
  return prefix;
}

}  // namespace

std::vector<FileInfo> GlobUrls(std::string_view pattern, Dots dots) {
  if (!HasWildcard(pattern) || IsHttp(pattern)) {
    const std::optional<FileInfo> file = StatUrls({std::string(pattern)})[0];
    return file ? std::vector{*file} : std::vector<FileInfo>();
  }
  const std::string prefix = LiteralPrefix(pattern);
  const bool deep =
      pattern.find("**") != std::string_view::npos ||
      std::ranges::count(pattern, '/') > std::ranges::count(prefix, '/');
  std::vector<FileInfo> files = ListUrls(prefix, deep);
  const ScopedCLocale locale;
  // A name that ends in a slash stands for a folder.
  std::erase_if(files, [&](const FileInfo& file) {
    return file.name.ends_with('/') || !MatchesPath(pattern, file.name, dots);
  });
  std::ranges::sort(files, {}, &FileInfo::name);
  // Listings may overlap where their pages meet.
  files.erase(std::unique(files.begin(), files.end(),
                          [](const FileInfo& a, const FileInfo& b) {
                            return a.name == b.name;
                          }),
              files.end());
  return files;
}

bool GlobMatches(std::string_view pattern, std::string_view path) {
  const ScopedCLocale locale;
  return MatchesPath(pattern, path, Dots::kHidden);
}

bool HasWildcard(std::string_view pattern) {
  return pattern.find_first_of(kSpecial) != std::string_view::npos;
}

std::string EscapeGlob(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (kSpecial.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::vector<std::string> Glob(std::string_view pattern, Dots dots) {
  CheckPath(pattern);
  if (IsRemote(pattern)) {
    std::vector<std::string> names;
    for (FileInfo& file : GlobUrls(pattern, dots))
      names.push_back(std::move(file.name));
    return names;
  }
  const ScopedCLocale locale;
  std::vector<std::string> paths = {""};
  bool listed = false;  // Whether `paths` are known to exist.
  while (!pattern.empty()) {
    const size_t size = pattern[0] == '/' ? 1 : pattern.find('/');
    const std::string part(pattern.substr(0, size));
    pattern.remove_prefix(part.size());
    if (part == "**" && dots == Dots::kHidden) {
      std::vector<std::string> folders;
      for (const std::string& path : paths) AddFolders(path, folders);
      paths = std::move(folders);
      pattern = pattern.size() > 1 ? pattern.substr(1) : "*";
      continue;
    }
    listed = HasWildcard(part);
    if (listed) {
      std::vector<std::string> matches;
      for (const std::string& path : paths)
        AddMatches(path, part, dots, matches);
      paths = std::move(matches);
    } else {
      for (std::string& path : paths) path += part;
    }
  }
  if (!listed) {
    std::erase_if(paths, [](const std::string& path) { return !Exists(path); });
  }
  if (!std::ranges::is_sorted(paths)) std::ranges::sort(paths);
  // Two ** can reach a file in several ways.
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

}  // namespace pipeline::internal
