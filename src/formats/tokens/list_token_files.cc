// Finds the files of tokens that specs name, and pairs Megatron's .bin and
// .idx.

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <utility>

#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/formats/tokens/token_file.h"
#include "src/io/file.h"
#include "src/readers/range_reader.h"
#include "src/sharding/file_lookup.h"

namespace pipeline::internal {
namespace {

constexpr std::string_view kBin = ".bin";
constexpr std::string_view kIdx = ".idx";

std::string_view WithoutQuery(std::string_view name) {
  return name.substr(0, QueryStart(name));
}

bool IsNamed(const FileInfo& file, std::string_view extension) {
  return WithoutQuery(file.name).ends_with(extension);
}

// The name of the other file of a pair. A URL keeps its query.
std::string PartnerOf(const FileInfo& file) {
  std::string name = file.name;
  return name.replace(QueryStart(name) - kBin.size(), kBin.size(),
                      IsNamed(file, kBin) ? kIdx : kBin);
}

// Whether another name might succeed. Stores refuse a name that they lack, and
// a prefix may also be a folder's name.
bool IsAboutName(const Error& error) {
  return error.code() == Code::kNotFound ||
         error.code() == Code::kPermissionDenied ||
         error.code() == Code::kFailedPrecondition;
}

std::vector<FileInfo> ExpandSpecOrPrefix(const std::string& spec,
                                         int64_t max_shards) {
  try {
    return ExpandFiles(spec, max_shards);
  } catch (const Error& error) {
    if (!IsAboutName(error)) throw;
    // A glob whose matches were refused must not be narrowed unasked.
    if (error.code() == Code::kFailedPrecondition && !FolderGlob(spec)) throw;
    try {
      return ExpandFiles(std::string(spec).insert(QueryStart(spec), kBin),
                         max_shards);
    } catch (const Error& second) {
      if (!IsAboutName(second)) throw;
      throw Error(error);
    }
  }
}

std::vector<FileInfo> ExpandWithPrefixes(const Files& files,
                                         int64_t max_shards) {
  try {
    // All at once, so that a server is asked about many at a time.
    if (files.specs().size() != 1) return ExpandFiles(files, max_shards);
  } catch (const Error& error) {
    if (!IsAboutName(error)) throw;
  }
  std::vector<FileInfo> all;
  for (const std::string& spec : files.specs()) {
    for (FileInfo& file : ExpandSpecOrPrefix(spec, max_shards))
      all.push_back(std::move(file));
  }
  return all;
}

// For each name, its file if there is one.
std::vector<std::optional<FileInfo>> LookUp(std::vector<std::string> names) {
  UrlLookup lookup;
  std::vector<std::string> urls;
  std::ranges::copy_if(names, std::back_inserter(urls), IsRemote);
  try {
    lookup.AskAbout(std::move(urls));
  } catch (const Error& error) {
    if (!IsAboutName(error)) throw;
  }
  std::vector<std::optional<FileInfo>> found;
  for (FileInfo& file : FindRegularFiles(std::move(names))) {
    if (IsRemote(file.name)) {
      found.push_back(lookup.Find(file.name, /*maybe_pattern=*/true));
    } else if (file.size == kUnknownSize) {
      found.emplace_back();
    } else {
      found.emplace_back(std::move(file));
    }
  }
  return found;
}

}  // namespace

std::vector<ListedTokens> ListTokenFiles(const Files& files,
                                         int64_t max_shards) {
  const std::vector<FileInfo> named = ExpandWithPrefixes(files, max_shards);
  // Without queries, since each file of a pair may have its own signature.
  std::map<std::string_view, const FileInfo*> by_name;
  for (const FileInfo& file : named) by_name[WithoutQuery(file.name)] = &file;

  std::vector<ListedTokens> listed;
  std::vector<size_t> lone_indexes;
  std::vector<std::string> wanted;
  for (const FileInfo& file : named) {
    const bool is_index = IsNamed(file, kIdx);
    if (!is_index && !IsNamed(file, kBin)) {
      listed.push_back({file});
      continue;
    }
    std::string partner_name = PartnerOf(file);
    const auto partner = by_name.find(WithoutQuery(partner_name));
    if (!is_index) {
      listed.push_back({file});
      if (partner != by_name.end()) listed.back().index = *partner->second;
    } else if (partner == by_name.end()) {
      lone_indexes.push_back(listed.size());
      listed.push_back({{partner_name}, file});
      wanted.push_back(std::move(partner_name));
    }
  }
  const std::vector<std::optional<FileInfo>> found = LookUp(std::move(wanted));
  for (size_t i = 0; i < found.size(); ++i) {
    const std::optional<FileInfo>& data = found[i];
    FileInfo& entry = listed[lone_indexes[i]].data;
    if (!data) {
      Fail(Code::kNotFound, "There is no file {}, for the index {}.",
           Quote(RedactUrl(entry.name)), Quote(RedactUrl(PartnerOf(entry))));
    }
    entry = *data;
  }
  return listed;
}

void FindIndexes(const std::vector<ListedTokens*>& files) {
  std::vector<ListedTokens*> lacking;
  std::vector<std::string> wanted;
  for (ListedTokens* file : files) {
    if (file->index || !IsNamed(file->data, kBin)) continue;
    lacking.push_back(file);
    wanted.push_back(PartnerOf(file->data));
  }
  std::vector<std::optional<FileInfo>> found = LookUp(std::move(wanted));
  for (size_t i = 0; i < found.size(); ++i)
    lacking[i]->index = std::move(found[i]);
}

bool HasMegatronPair(const std::vector<FileInfo>& files) {
  const auto data = std::ranges::find_if(
      files, [](const FileInfo& file) { return IsNamed(file, kBin); });
  if (data == files.end()) return false;
  ListedTokens pair = {*data};
  FindIndexes({&pair});
  return pair.index && pair.index->size >= std::ssize(kMegatronMagic) &&
         ReadRangeOf(*pair.index, 0, std::ssize(kMegatronMagic)) ==
             kMegatronMagic;
}

}  // namespace pipeline::internal
