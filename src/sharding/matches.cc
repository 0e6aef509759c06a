#include "src/sharding/matches.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/sniff.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/sharding/glob.h"

namespace pipeline::internal {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr const char* kToReadAnyway =
    "To read just some files, narrow the pattern or give a list of names.";

// What browsers, download tools and stores add to a name until they are done.
constexpr auto kUnfinishedSuffixes = std::to_array<std::string_view>(
    {".part", ".partial", ".filepart", ".crdownload", ".download", ".aria2",
     ".incomplete", ".inprogress", ".gstmp", ".tmp", "._copying_", ".!qb"});
// A name with one of these is a copy, if the name without it exists too.
constexpr auto kCopySuffixes = std::to_array<std::string_view>(
    {".bak", ".orig", ".old", "~", ".gz", ".zst", ".xz", ".bz2", ".lz4"});

bool EndsLowered(std::string_view name, std::string_view suffix) {
  return name.size() >= suffix.size() &&
         EqualsLowered(name.substr(name.size() - suffix.size()), suffix);
}

bool IsUnfinished(std::string_view name, std::string_view pattern) {
  for (const std::string_view suffix : kUnfinishedSuffixes) {
    if (EndsLowered(name, suffix)) return !EndsLowered(pattern, suffix);
  }
  // The AWS command adds eight hexadecimal digits. A date is not those.
  const size_t dot = name.rfind('.');
  if (dot == name.npos || name.size() - dot != 9) return false;
  const std::string_view digits = name.substr(dot + 1);
  return digits.find_first_not_of("0123456789abcdefABCDEF") == name.npos &&
         digits.find_first_of("ABCDEF") != name.npos &&
         TypeOfName(name.substr(0, dot)).kind != FileKind::kUnknown;
}

[[noreturn]] void FailUnfinished(std::string_view name) {
  Fail(Code::kFailedPrecondition,
       "{} looks like an unfinished download or copy. Let it finish, or "
       "delete it. {}",
       Quote(name), kToReadAnyway);
}

void CheckNoCopy(std::string_view name, std::span<const FileInfo> files) {
  for (const std::string_view suffix : kCopySuffixes) {
    if (!name.ends_with(suffix)) continue;
    const std::string_view stem = name.substr(0, name.size() - suffix.size());
    if (!std::ranges::binary_search(files, stem, {}, &FileInfo::name)) continue;
    Fail(Code::kFailedPrecondition,
         "{} looks like a copy of {}, so its records would come twice. {}",
         Quote(name), Quote(stem), kToReadAnyway);
  }
}

// A name like "train-00003-of-00016-5f2c.parquet".
struct NumberedName {
  static std::optional<NumberedName> Parse(std::string_view name);

  // What tells one set from another, such as its indexes, in one folder.
  std::pair<std::string_view, std::string> SetKey() const {
    std::string extension = Extension(rest);
    if (extension.find_first_not_of(kDecimalDigits) == std::string::npos)
      extension = Extension(rest.substr(0, rest.rfind('.')));  // wget's ".1".
    return {before, std::move(extension)};
  }

  std::string_view name;
  std::string_view before;  // The text before the index.
  size_t width = 0;
  int64_t index = 0;
  std::string_view after;  // The text after the index.
  int64_t count = 0;
  std::string_view rest;  // After the count.
};

std::optional<NumberedName> NumberedName::Parse(std::string_view name) {
  size_t of = name.rfind("-of-");
  if (of == name.npos) of = name.rfind("_of_");
  if (of == name.npos || of == 0 || name.find('/', of) != name.npos)
    return std::nullopt;
  const size_t begin = name.find_last_not_of(kDecimalDigits, of - 1) + 1;
  NumberedName parsed = {.name = name,
                         .before = name.substr(0, begin),
                         .width = of - begin,
                         .after = name.substr(of),
                         .rest = {}};
  const char* end = name.data() + name.size();
  const auto index = std::from_chars(&name[begin], &name[of], parsed.index);
  const auto count = std::from_chars(name.data() + of + 4, end, parsed.count);
  if (index.ec != std::errc() || count.ec != std::errc() || parsed.count < 1 ||
      parsed.count > INT32_MAX || parsed.index > parsed.count)
    return std::nullopt;
  parsed.rest = {count.ptr, end};
  // "page-1-of-3.jpg" is no shard.
  const FileKind kind = TypeOfName(name).kind;
  if (kind == FileKind::kImage || kind == FileKind::kAudio ||
      kind == FileKind::kVideo ||
      (kind == FileKind::kOtherBinary && parsed.width < 3))
    return std::nullopt;
  return parsed;
}

class ShardSetCheck {
 public:
  explicit ShardSetCheck(std::string_view pattern) : pattern_(pattern) {}

  void Add(const NumberedName& shard) {
    if (!shards_.empty() && shard.count != first().count) {
      Fail(Code::kFailedPrecondition,
           "{} matches two sets of shards, as in {} and {}. One is probably "
           "left from an earlier run. {}",
           Quote(pattern_), Quote(first().name), Quote(shard.name),
           kToReadAnyway);
    }
    const auto [entry, is_new] = shards_.emplace(shard.index, shard);
    if (is_new) return;
    Fail(Code::kFailedPrecondition,
         "{} matches one shard twice, as {} and as {}. {}", Quote(pattern_),
         Quote(entry->second.name), Quote(shard.name), kToReadAnyway);
  }

  static bool AreOneWholeSet(const std::vector<const ShardSetCheck*>& parts) {
    const int64_t count = parts[0]->first().count;
    std::set<int64_t> indices;
    for (const ShardSetCheck* part : parts) {
      for (const auto& [index, shard] : part->shards_) {
        if (shard.count != count || !indices.insert(index).second) return false;
      }
    }
    return std::ssize(indices) == count &&
           *indices.rbegin() - *indices.begin() == count - 1;
  }

  // A shard is missing only if the pattern would have matched it.
  void Finish() const {
    const int64_t count = first().count;
    const int64_t low = shards_.begin()->first;
    const int64_t high = shards_.rbegin()->first;
    // So that a pattern that picks a few of very many costs little.
    int64_t tries = 16 * std::ssize(shards_);
    for (int64_t index = low + 1; index < high && tries > 0; ++index, --tries) {
      if (!shards_.contains(index) && IsWanted(index)) FailMissing(index);
    }
    if (low > 1 && IsWanted(low - 1)) FailMissing(low - 1);
    if (high < count - 1 && IsWanted(high + 1)) FailMissing(high + 1);
    // Some writers count from 1, so either end may be the one that is missing.
    if (low == 1 && high == count - 1 && IsWanted(0) && IsWanted(count))
      FailMissing(0);
  }

 private:
  const NumberedName& first() const { return shards_.begin()->second; }

  std::string NameOf(int64_t index) const {
    return fmt::format("{}{:0{}}{}", first().before, index, first().width,
                       first().after);
  }
  bool IsWanted(int64_t index) const {
    return GlobMatches(pattern_, NameOf(index));
  }

  [[noreturn]] void FailMissing(int64_t index) const {
    Fail(Code::kNotFound,
         "{} matches only {} of {} shards: there is no file like {}. {}",
         Quote(pattern_), shards_.size(), first().count, Quote(NameOf(index)),
         kToReadAnyway);
  }

  std::string_view pattern_;
  std::map<int64_t, NumberedName> shards_;
};

}  // namespace

void CheckMatches(std::string_view pattern, std::span<const FileInfo> files) {
  const size_t literal =
      pattern.substr(0, pattern.find_first_of("*?[")).rfind('/') + 1;
  std::map<std::pair<std::string_view, std::string>, ShardSetCheck> sets;
  for (const FileInfo& file : files) {
    const std::string_view name = file.name;
    // Folders such as Spark's _temporary/ hold no data, and are not checked.
    if (name.find("/_", std::max<size_t>(literal, 1) - 1) != name.npos ||
        (literal == 0 && name.starts_with('_')))
      continue;
    if (IsUnfinished(name, pattern)) FailUnfinished(name);
    CheckNoCopy(name, files);
    if (const std::optional<NumberedName> shard = NumberedName::Parse(name))
      sets.try_emplace(shard->SetKey(), pattern).first->second.Add(*shard);
  }
  // A set may be spread over several folders, or disks.
  std::map<std::pair<std::string_view, std::string>,
           std::vector<const ShardSetCheck*>>
      by_name;
  for (const auto& [key, set] : sets) {
    by_name[{key.first.substr(key.first.rfind('/') + 1), key.second}].push_back(
        &set);
  }
  for (const auto& [key, parts] : by_name) {
    if (ShardSetCheck::AreOneWholeSet(parts)) continue;
    for (const ShardSetCheck* set : parts) set->Finish();
  }
}

void CheckNoneIsDownloading(std::span<const FileInfo> files) {
  constexpr int64_t kLargeFile = int64_t{1} << 20;
  for (const FileInfo& file : files) {
    if (file.size >= kLargeFile &&
        access((file.name + ".aria2").c_str(), F_OK) == 0)
      FailUnfinished(file.name);
  }
}

}  // namespace pipeline::internal
