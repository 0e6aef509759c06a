#include "src/parquet/table_folders.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "pipeline/file_system.h"
#include "pipeline/sniff.h"
#include "src/base/fail.h"
#include "src/base/url.h"
#include "src/io/io_threads.h"
#include "src/parquet/file_names.h"

namespace pipeline {
namespace internal {
namespace {

struct TableFormat {
  const char* title;
  const char* marker;      // What its root holds.
  const char* live_files;  // What lists them.
  // Iceberg's `metadata` is a common name, but its files lie in `data` beside
  // it.
  bool needs_data = false;
};

constexpr std::array<TableFormat, 3> kTableFormats = {{
    {"a Delta Lake", "_delta_log/*.json",
     "deltalake's DeltaTable(path).file_uris()"},
    {"an Iceberg", "metadata/*.metadata.json",
     "pyiceberg's table.scan().plan_files()", true},
    {"a Hudi", ".hoodie/hoodie.properties",
     "hudi's HudiTable(path).get_file_slices()"},
}};

[[noreturn]] void RefuseFile(const FileInfo& file, std::string_view why) {
  FailArgument(
      "{} {}. Move it away, or give a glob or a list of the files that are "
      "meant.",
      ShownFile(file.name), why);
}

bool IsParquetFile(const FileInfo& file, const std::string& name,
                   bool in_folder) {
  const bool hidden = in_folder && name.starts_with('_');
  if (IsNamedParquet(name) && !hidden) return true;
  std::string head(std::min<int64_t>(file.size, 8), '\0');
  head.resize(RandomAccessFile(file, 1).Read(0, head));
  if (SniffFile(head).kind != FileKind::kParquet) return false;
  if (hidden) {
    RefuseFile(file,
               "is Parquet, but its underscore hides it from other readers");
  }
  if (IsNamedParquetCopy(name))
    RefuseFile(file, "is Parquet, but is named as a stray copy is");
  return true;
}

// From the last dot on, or nothing.
std::string DottedEnding(const std::string& name) {
  return name.substr(std::min(name.rfind('.'), name.size()));
}

// The folders above these files that may be a table's root, each with its last
// slash.
std::vector<std::string> FoldersAbove(const std::vector<FileInfo>& files) {
  std::vector<std::string> above;
  std::set<std::string> parents;
  std::set<std::string> known;
  for (const FileInfo& file : files) {
    std::string folder = file.name.substr(0, file.name.rfind('/') + 1);
    if (!parents.insert(folder).second) continue;
    const bool remote = IsRemote(folder);
    if (!remote) {
      std::error_code error;
      const std::string real =
          std::filesystem::canonical(folder.empty() ? "." : folder, error);
      if (!error) folder = real.ends_with('/') ? real : real + "/";
    }
    // On the Hub, hf://datasets/OWNER/NAME/ is the topmost folder.
    const int top = folder.starts_with("hf://datasets/") ? 5 : remote ? 3 : 1;
    int depth = 0;
    for (size_t begin = 0; begin < folder.size();) {
      const size_t end = folder.find('/', begin) + 1;
      // Each partition would take requests.
      const bool skipped = remote && folder.find('=', begin) < end;
      if (++depth >= top && !skipped &&
          known.insert(folder.substr(0, end)).second) {
        above.push_back(folder.substr(0, end));
      }
      begin = end;
    }
  }
  return above;
}

std::string JoinedWith(const auto& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts)
    joined.append(joined.empty() ? "" : separator).append(part);
  return joined;
}

}  // namespace

std::string EscapeWildcards(std::string_view folder) {
  std::string escaped;
  for (const char c : folder) {
    if (c == '*' || c == '?' || c == '[') {
      escaped += {'[', c, ']'};
    } else {
      escaped.append(c == '\\' ? 2 : 1, c);
    }
  }
  return escaped;
}

std::vector<bool> ChooseParquet(const std::vector<FileInfo>& files,
                                const std::vector<TablePath>& paths,
                                bool in_folder) {
  // A larger file whose name says nothing may hold data.
  constexpr int64_t kMaxDocumentBytes = 1 << 20;
  std::vector<bool> chosen;
  std::set<std::string> endings;
  for (size_t i = 0; i < files.size(); ++i) {
    chosen.push_back(!IsNoTableData(paths[i], in_folder) &&
                     IsParquetFile(files[i], paths[i].back(), in_folder));
    if (chosen.back()) endings.insert(DottedEnding(paths[i].back()));
  }
  endings.erase("");
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string& name = paths[i].back();
    if (chosen[i] || IsNoTableData(paths[i], in_folder) ||
        name.starts_with('_')) {
      continue;
    }
    if (endings.contains(DottedEnding(name)) || IsNamedOtherData(name) ||
        files[i].size > kMaxDocumentBytes) {
      RefuseFile(files[i], "may hold data, but is not Parquet");
    }
  }
  return chosen;
}

void CheckNoTableFormat(const std::string& spec,
                        const std::vector<FileInfo>& files) {
  const std::vector<std::string> folders = FoldersAbove(files);
  const std::set<std::string> known(folders.begin(), folders.end());
  std::vector<std::pair<std::string, const TableFormat*>> lookups;
  for (const std::string& folder : folders) {
    for (const TableFormat& format : kTableFormats) {
      if (!format.needs_data || known.contains(folder + "data/"))
        lookups.emplace_back(folder, &format);
    }
  }
  const size_t count = lookups.size();
  auto look = [spec, lookups = std::move(lookups)](size_t i) {
    const auto& [folder, format] = lookups[i];
    if (!FolderHolds(folder, format->marker)) return;
    FailArgument(
        "{} lies in {} table, {}, whose files also hold rows that were deleted "
        "or replaced. Name the live files in a list, from {}. If the table "
        "keeps deletions or updates in files of their own, export it to plain "
        "Parquet instead.",
        ShownFile(spec), format->title, ShownFile(folder), format->live_files);
  };
  if (!IsRemote(spec)) {
    for (size_t i = 0; i < count; ++i) look(i);
    return;
  }
  constexpr size_t kLookupsAtOnce = 16;
  RunAllOnIoThreads(
      count, kLookupsAtOnce,
      [look = std::move(look)](size_t i, const std::stop_token& stop) {
        const StopScope scope(stop);
        look(i);
      });
}

}  // namespace internal

std::string ShownFile(std::string_view name) {
  return internal::Quote(RedactUrl(name));
}

std::string WhatFileIs(std::string_view head) {
  const FileType type = SniffFile(head);
  if (type.kind == FileKind::kUnknown || !type.sure) return "";
  std::string what = std::string(type.title) + ".";
  // The advice for a codec is for the other sources.
  if (!type.advice.empty() && type.kind != FileKind::kCompressed)
    what.append(" ").append(type.advice);
  return what;
}

bool IsNoTableData(const TablePath& path, bool in_folder) {
  // Writers leave markers such as _SUCCESS and _temporary/. In a folder, other
  // readers skip every name that begins with an underscore. With a glob, only
  // the known ones are skipped.
  const auto is_hidden = [&](const std::string& folder) {
    return folder.starts_with('_') && folder.find('=') == std::string::npos &&
           (in_folder || internal::IsWritersFolder(folder));
  };
  return std::any_of(path.begin(), path.end() - 1, is_hidden) ||
         internal::IsWritersMarker(path.back()) ||
         internal::IsNamedDocument(path.back());
}

bool FolderHolds(const std::string& folder, const std::string& pattern) {
  const std::string wanted = internal::EscapeWildcards(folder) + pattern;
  if (!internal::IsRemote(folder)) {
    glob_t matches{};
    const bool any =
        ::glob(wanted.c_str(), GLOB_NOSORT, nullptr, &matches) == 0;
    globfree(&matches);
    return any;
  }
  try {
    return !ExpandFiles(wanted).empty();
  } catch (const Error& error) {
    // Those who may read a folder often may not list those above it.
    if (error.code() == Code::kNotFound ||
        error.code() == Code::kPermissionDenied ||
        error.code() == Code::kUnimplemented) {
      return false;
    }
    throw;
  }
}

void CheckOneSplit(const std::string& spec,
                   const std::vector<TablePath>& paths) {
  std::vector<std::pair<std::string, std::string>> examples;
  std::set<std::string> splits;
  bool any_keyword = false;
  for (const TablePath& path : paths) {
    // A file's own name counts first, so that unit-test/train-0 is of the
    // training split.
    std::set<std::string> words = internal::SplitWords(path.back());
    if (words.empty()) {
      for (const std::string& part : path) {
        // A split=train folder gives a column, which keeps the splits apart.
        if (part.find('=') == std::string::npos)
          words.merge(internal::SplitWords(part));
      }
    }
    any_keyword = any_keyword || !words.empty();
    const std::optional<std::string> split =
        words.empty() ? internal::BeforeShardNumber(path.back())
                      : internal::JoinedWith(words, "+");
    if (split && splits.insert(*split).second)
      examples.emplace_back(*split, internal::JoinedWith(path, "/"));
  }
  const auto is_spelled_out = [&](const std::string& split) {
    return spec.find("{" + split + ",") != std::string::npos ||
           spec.find("," + split) != std::string::npos;
  };
  if (!any_keyword || splits.size() < 2 ||
      std::ranges::all_of(splits, is_spelled_out)) {
    return;
  }
  internal::FailArgument(
      "{} holds several splits: {}. Give a glob or a folder for the one that "
      "is meant, or a list of those to read several as one.",
      ShownFile(spec), internal::Join(examples, [](const auto& example) {
        return fmt::format("{} (as in {})", internal::Quote(example.first),
                           internal::Quote(example.second));
      }));
}

}  // namespace pipeline
