#include "src/sharding/filespec.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <unordered_set>
#include <utility>

#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/io/file_systems.h"
#include "src/io/hub/hub_url.h"
#include "src/sharding/braces.h"
#include "src/sharding/file_lookup.h"
#include "src/sharding/glob.h"
#include "src/sharding/matches.h"

namespace pipeline {
namespace internal {
namespace {

std::optional<struct stat> Stat(const std::string& name) {
  struct stat info {};
  if (stat(name.c_str(), &info) == 0) return info;
  if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) {
    FailErrno("examine", name);
  }
  return std::nullopt;
}

constexpr auto kNowhere = std::string_view::npos;

// "base@16.ext" or "base-?????-of-00016.ext".
struct Sharded {
  std::string_view base;
  int32_t count;
  std::string_view extension;
};

std::optional<Sharded> ParseSharded(std::string_view spec,
                                    std::string_view marker) {
  const size_t at = spec.rfind(marker);
  if (at == kNowhere || spec.find('/', at) != kNowhere) return std::nullopt;
  const std::string_view rest = spec.substr(at + marker.size());
  const std::string_view digits = rest.substr(0, rest.find('.'));
  const std::optional<int32_t> count = ParseCount(digits);
  if (!count) return std::nullopt;
  return Sharded{spec.substr(0, at), *count, rest.substr(digits.size())};
}

// HTTP cannot list files.
bool IsGlob(std::string_view spec) {
  return HasWildcard(spec) && !IsHttp(spec);
}

bool IsPattern(std::string_view spec) {
  spec = spec.substr(0, QueryStart(spec));
  return IsGlob(spec) || Braces::Parse(spec) || ParseSharded(spec, "@");
}

class Expander {
 public:
  Expander(int64_t max_shards, Folders folders)
      : max_shards_(max_shards), folders_(folders) {}

  std::vector<FileInfo> ExpandAll(const std::vector<std::string>& specs) {
    for (const std::string& spec : specs) CheckPath(spec);
    ForEach(
        std::ssize(specs), "", [&](int64_t i) { return specs[i]; },
        [this](const std::string& spec) { Add(WithFolderOpened(spec)); });
    return std::move(files_);
  }

 private:
  // Adds each name that is a local file, and calls `use` with the others. It
  // asks about many at a time.
  template <typename Name, typename Use>
  void ForEach(int64_t count, const std::string& query, const Name& name,
               const Use& use) {
    constexpr int64_t kUrlsAtOnce = 1024;
    constexpr int64_t kFilesAtOnce = 65536;
    for (int64_t i = 0; i < count;) {
      const int64_t end = std::min(count, i + kFilesAtOnce);
      std::vector<std::string> names;
      names.reserve(end - i);
      std::vector<std::string> urls;
      for (; i < end && std::ssize(urls) < kUrlsAtOnce; ++i) {
        const std::string& next = names.emplace_back(pins_.Pin(name(i)));
        if (IsRemote(next) && !IsPattern(WithFolderOpened(next)))
          urls.push_back(next + query);
      }
      urls_.AskAbout(std::move(urls));
      AddFilesOr(std::move(names), use);
    }
  }

  template <typename Use>
  void AddFilesOr(std::vector<std::string> names, const Use& use) {
    std::vector<FileInfo> found = FindRegularFiles(std::move(names));
    // The usual case of a long list needs no second one.
    if (files_.empty() &&
        std::ranges::count(found, kUnknownSize, &FileInfo::size) == 0) {
      files_ = std::move(found);
      return;
    }
    for (FileInfo& file : found) {
      if (file.size == kUnknownSize) {
        use(file.name);
      } else {
        files_.push_back(std::move(file));
      }
    }
  }

  std::string WithFolderOpened(const std::string& spec) const {
    return folders_ == Folders::kOpened ? FolderGlob(spec).value_or(spec)
                                        : spec;
  }

  void Add(const std::string& spec) {
    spec_ = spec.substr(0, QueryStart(spec));
    query_ = spec.substr(spec_.size());
    const size_t first = files_.size();
    numbered_ = false;
    Expand(spec_);
    if (!numbered_) return;
    std::unordered_set<std::string> seen;
    DropFrom(first, [&](const FileInfo& file) {
      return !seen.insert(file.name).second;
    });
  }

  template <typename Unwanted>
  void DropFrom(size_t first, const Unwanted& unwanted) {
    files_.erase(std::remove_if(files_.begin() + static_cast<ptrdiff_t>(first),
                                files_.end(), unwanted),
                 files_.end());
  }

  // A name that exists is taken literally, whatever characters it holds.
  void Expand(const std::string& spec) {
    if (AddIfPresent(spec)) return;
    if (const auto braces = Braces::Parse(spec, FolderWithBraces(spec)))
      return ExpandBraces(*braces);
    if (const auto shards = ParseSharded(spec, "@")) {
      return ExpandShards(*shards);
    }
    if (!IsGlob(spec)) FailMissing(spec);
    const size_t first = files_.size();
    ExpandGlob(spec);
    if (const auto shards = ParseSharded(spec, R"(-?????-of-)")) {
      CheckWholeSets(*shards, first);
    }
    const auto matches = std::span(files_).subspan(first);
    if (query_.empty()) CheckMatches(spec, matches);
    if (!IsRemote(spec)) CheckNoneIsDownloading(matches);
  }

  // How much of the spec is a folder that exists, and has braces in its name.
  static size_t FolderWithBraces(const std::string& spec) {
    size_t folder = 0;
    if (IsRemote(spec)) return folder;
    for (size_t slash = spec.find('/', spec.find('{'));
         slash != kNowhere && Stat(spec.substr(0, slash));
         slash = spec.find('/', slash + 1))
      folder = slash;
    return folder;
  }

  void ExpandBraces(const Braces& braces) {
    numbered_ = true;
    const int64_t outer = std::exchange(names_, NamesWith(braces.count()));
    ForEach(
        braces.count(), query_, [&](int64_t i) { return braces.Name(i); },
        [this](const std::string& name) { Expand(name); });
    names_ = outer;
  }

  // How many names the spec stands for, with `count` for each of those so far.
  int64_t NamesWith(int64_t count) const {
    if (count > max_shards_ / names_) {
      Fail(Code::kResourceExhausted,
           "{} stands for more files than the limit of {} shards. Raise {} if "
           "that is meant.",
           Quote(spec_), max_shards_, Option("max_shards"));
    }
    return names_ * count;
  }

  void ExpandShards(const Sharded& shards) {
    if (shards.count == 0) {
      FailArgument("{} asks for no shards.", Quote(spec_));
    }
    NamesWith(shards.count);
    numbered_ = true;
    const std::string all = ShardedFilespec(shards.base, shards.count) +
                            EscapeGlob(shards.extension);
    // If any shard exists under the very name, the name is no pattern.
    const bool literal = !IsGlob(ShardName(shards.base, 0, shards)) ||
                         !Glob(all, Dots::kMatched).empty();
    if (literal && IsRemote(all) && query_.empty()) urls_.TryListing(all);
    ForEach(
        shards.count, query_,
        [&](int64_t shard) {
          return ShardName(shards.base, static_cast<int32_t>(shard), shards);
        },
        [&](const std::string& name) {
          if (!literal) {
            ExpandGlob(name);
          } else if (!AddIfPresent(name)) {
            FailMissing(name);
          }
        });
  }

  void AddLocalMatches(const std::string& pattern) {
    AddFilesOr(Glob(pattern, Dots::kHidden), [this](const std::string& name) {
      const std::optional<struct stat> info = Stat(name);
      if (!info) FailMissing(name);  // Such as a link to nothing.
      if (!S_ISDIR(info->st_mode)) AddLocal(name, *info);
    });
  }

  void AddLocal(const std::string& name, const struct stat& info) {
    CheckRegular(name, info.st_mode);
    files_.push_back({name, info.st_size, VersionOf(info)});
  }

  void ExpandGlob(const std::string& pattern) {
    const size_t before = files_.size();
    if (IsRemote(pattern)) {
      for (FileInfo& file : urls_.Glob(pattern)) {
        file.name += query_;
        files_.push_back(std::move(file));
      }
    } else {
      AddLocalMatches(pattern);
    }
    if (files_.size() == before) {
      Fail(Code::kNotFound, "No file matches {}{}.", Quote(pattern),
           Source(pattern));
    }
  }

  // A ShardedFilespec() stands for all of its shards, and for nothing else.
  void CheckWholeSets(const Sharded& shards, size_t first) {
    if (HasWildcard(shards.extension) || !query_.empty()) return;
    NamesWith(shards.count);
    std::unordered_set<std::string> whole;
    const size_t suffix = ShardName("", 0, shards).size();
    std::string base;
    for (size_t i = first; i < files_.size(); ++i) {
      const std::string& name = files_[i].name;
      const std::string next = name.substr(0, name.size() - suffix);
      if (i > first && next == base) continue;
      base = next;
      for (int32_t shard = 0; shard < shards.count; ++shard) {
        const std::string wanted = ShardName(base, shard, shards);
        if (IsRemote(wanted) ? !urls_.Find(wanted, false) : !Stat(wanted))
          FailMissing(wanted);
        whole.insert(wanted);
      }
    }
    DropFrom(first,
             [&](const FileInfo& file) { return !whole.contains(file.name); });
  }

  static std::string ShardName(std::string_view base, int32_t shard,
                               const Sharded& shards) {
    return ShardedFilename(base, shard, shards.count).append(shards.extension);
  }

  bool AddIfPresent(const std::string& name) {
    if (IsHttp(name) && Braces::Parse(name))
      return false;  // A URL has no braces.
    if (IsRemote(name)) {
      const std::optional<FileInfo> file =
          urls_.Find(name + query_, IsPattern(name));
      if (file) files_.push_back(*file);
      return file.has_value();
    }
    const std::optional<struct stat> info = Stat(name);
    if (info) AddLocal(name, *info);
    return info.has_value();
  }

  std::string Source(const std::string& name) const {
    return name == spec_ ? "" : ", which is part of " + Quote(spec_);
  }

  [[noreturn]] void FailMissing(const std::string& name) const {
    FailMissingFile(name, Source(name));
  }

  int64_t max_shards_;
  Folders folders_;
  int64_t names_ = 1;  // That the braces being expanded stand for.
  std::string spec_;
  bool numbered_ = false;  // It stands for several patterns, which may overlap.
  std::string query_;      // Of its URL: no pattern, and part of each name.
  RevisionPins pins_;
  UrlLookup urls_;
  std::vector<FileInfo> files_;
};

}  // namespace

std::vector<FileInfo> ExpandSpecs(const Files& files, int64_t max_shards,
                                  Folders folders) {
  if (files.specs().empty()) FailArgument("The list of files is empty.");
  CheckPositive("max_shards", max_shards);
  return Expander(max_shards, folders).ExpandAll(files.specs());
}

}  // namespace internal

std::string ShardedFilename(std::string_view basename, int32_t shard,
                            int32_t num_shards) {
  return fmt::format("{}-{:05}-of-{:05}", basename, shard, num_shards);
}

std::string ShardedFilespec(std::string_view basename, int32_t num_shards) {
  // Beyond 100,000 shards, the numbers have five digits or more.
  return fmt::format("{}-?????{}-of-{:05}", internal::EscapeGlob(basename),
                     num_shards > 100'000 ? "*" : "", num_shards);
}

std::vector<std::string> MatchingFiles(const Files& patterns) {
  std::vector<std::string> names;
  for (const std::string& pattern : patterns.specs()) {
    // TensorFlow spells out the current folder when it has to list it.
    const bool here =
        internal::HasWildcard(pattern.substr(0, pattern.find('/')));
    const std::vector<std::string> matches = internal::Glob(
        here ? "./" + pattern : pattern, internal::Dots::kMatched);
    names.insert(names.end(), matches.begin(), matches.end());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<std::string> FolderGlob(const std::string& spec) {
  const std::optional<struct stat> info =
      internal::IsRemote(spec) ? std::nullopt : internal::Stat(spec);
  if (info && S_ISDIR(info->st_mode))
    return internal::EscapeGlob(spec) + (spec.ends_with('/') ? "**" : "/**");
  return spec.ends_with('/') ? std::optional(spec + "**") : std::nullopt;
}

std::vector<FileInfo> ExpandFiles(const Files& files, int64_t max_shards) {
  return internal::ExpandSpecs(files, max_shards, internal::Folders::kRefused);
}

}  // namespace pipeline
