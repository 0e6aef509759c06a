#include "cli/input.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "cli/feature_spec.h"
#include "cli/messages.h"
#include "pipeline/tar.h"

namespace pipeline::cli {
namespace {

// The glob for all that lies below `spec`, if it names a folder.
std::optional<std::string> FolderGlob(const std::string& spec) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(spec, ignored)) {
    return spec.ends_with('/') ? std::optional(spec + "**") : std::nullopt;
  }
  std::string glob;
  for (const char c : spec) {
    if (std::string_view("*?[\\").find(c) != std::string::npos) glob += '\\';
    glob += c;
  }
  return glob + (spec.ends_with('/') ? "**" : "/**");
}

bool HasDottedName(const Features& features) {
  return std::any_of(features.begin(), features.end(), [](const auto& feature) {
    return feature.first.find('.') != std::string::npos;
  });
}

// Paths into JSON can only be asked for in a list of all that is wanted.
std::vector<std::string> KeysAndPaths(const Dataset& inferred,
                                      const Features& features) {
  std::vector<std::string> names;
  for (const Field& field : inferred.fields()) names.push_back(field.name);
  const size_t keys = names.size();
  for (const auto& [name, feature] : features) {
    if (std::count(names.begin(), names.end(), name) == 0)
      names.push_back(name);
  }
  if (names.size() == keys) return {"*"};
  return names;
}

// Leaves those that the source reads: no _SUCCESS, README or the like.
void KeepParquetFiles(std::vector<FileInfo>& files,
                      const InputOptions& options) {
  const std::vector<std::string> names = options.read_parquet.list(
      {options.files, {}, {}, {}, options.source.max_shards});
  const std::set<std::string_view> table(names.begin(), names.end());
  std::erase_if(
      files, [&](const FileInfo& file) { return !table.contains(file.name); });
}

}  // namespace

Input::Input(InputOptions options) : options_(std::move(options)) {
  std::vector<std::string> folders;
  for (const std::string& spec : options_.files) {
    const std::optional<std::string> glob = FolderGlob(spec);
    if (glob) folders.push_back(spec.ends_with('/') ? spec : spec + '/');
    specs_.push_back(glob.value_or(spec));
  }
  const bool in_folder = !folders.empty();
  files_ = ExpandFiles(specs_, options_.source.max_shards);
  if (options_.format) {
    format_ = *options_.format;
  } else if (options_.record_bytes > 0) {
    format_ = FileFormat::kFixed;
  } else if (!options_.label.empty()) {
    format_ = FileFormat::kFiles;
  } else {
    format_ = DetectFormat(files_, in_folder, {compression(), options_.source},
                           options_.encoding);
  }

  for (const auto& [flag, formats] : options_.narrow_flags) {
    if (std::count(formats.begin(), formats.end(), format_) > 0) continue;
    throw UsageError(fmt::format(
        "{} is not for {}, which the files are read as. --format chooses "
        "another format.",
        flag, FormatTitle(format_)));
  }
  if (format_ == FileFormat::kFixed && options_.record_bytes == 0) {
    throw UsageError("Records of a fixed length need --record-bytes.");
  }
  if (format_ == FileFormat::kParquet && !options_.read_parquet.read) {
    throw Error(Code::kFailedPrecondition,
                "Parquet is read through pyarrow, which this stand-alone "
                "program cannot call. Install the Python package with "
                "`pip install '.[parquet]'` in infeed's source folder, and run "
                "`python -m infeed` with the same arguments.");
  }
  if (format_ == FileFormat::kParquet) KeepParquetFiles(files_, options_);
}

int64_t Input::bytes() const {
  int64_t total = 0;
  for (const FileInfo& file : files_) total += file.size;
  return total;
}

Compression Input::compression() const {
  const bool any_bytes = format_ == FileFormat::kFiles ||
                         format_ == FileFormat::kFixed ||
                         format_ == FileFormat::kParquet;
  return options_.compression.value_or(any_bytes ? Compression::kNone
                                                 : Compression::kAuto);
}

bool Input::MayMissKeys() const {
  return (format_ == FileFormat::kJsonl || format_ == FileFormat::kJson) &&
         options_.columns.empty() && HasDottedName(options_.features);
}

Dataset Input::Read() const { return ReadSpecs(specs_); }

Dataset Input::Read(std::span<const FileInfo> files) const {
  // A store lists many objects with one request, but names cost one each.
  if (files.size() == files_.size()) return Read();
  std::vector<std::string> names;
  for (const FileInfo& file : files) names.push_back(file.name);
  return ReadSpecs(names);
}

template <typename Options, typename Source>
Dataset Input::ReadTable(const std::vector<std::string>& specs, Options table,
                         Source source) const {
  table.columns = options_.columns;
  table.encoding = options_.encoding;
  table.max_json_depth = options_.max_json_depth;
  table.compression = compression();
  table.source = options_.source;
  // To give one field's type is not to ask for that field alone.
  if (table.columns.empty() && !options_.features.empty()) {
    table.columns = {"*"};
    if (MayMissKeys()) {
      table.columns =
          KeysAndPaths(source(specs, table, NoLine()), options_.features);
    }
  }
  table.features = WithDefaults(options_.features, options_.defaults);
  return source(specs, table, NoLine());
}

Dataset Input::ReadSpecs(const std::vector<std::string>& specs) const {
  const ReadOptions common = {compression(), options_.source};
  switch (format_) {
    case FileFormat::kTFRecord:
      break;
    case FileFormat::kLines:
      return ReadLines(specs,
                       {common.compression, common.source, options_.encoding},
                       NoLine());
    case FileFormat::kCsv:
      return ReadTable(specs, options_.dialect, ReadCsv);
    case FileFormat::kJsonl:
      return ReadTable(specs, ReadJsonlOptions(), ReadJsonl);
    case FileFormat::kJson:
      return ReadTable(specs, ReadJsonlOptions(), ReadJson);
    case FileFormat::kTar:
      return ReadTar(specs,
                     {.fields = options_.columns,
                      .defaults = options_.defaults,
                      .compression = common.compression,
                      .source = common.source},
                     NoLine());
    case FileFormat::kParquet:
      // The folders between a table and its files can stand for columns.
      return options_.read_parquet.read(
          {options_.files, specs == specs_ ? std::vector<std::string>() : specs,
           options_.columns, options_.defaults, common.source.max_shards});
    case FileFormat::kFiles: {
      ReadFilesOptions whole = {.compression = common.compression,
                                .source = common.source};
      whole.label = options_.label;
      // Some of the files would have other classes by themselves.
      if (!whole.label.empty()) whole.classes = Classes();
      return ReadFiles(specs, whole, NoLine());
    }
    case FileFormat::kFixed: {
      ReadFixedLengthOptions fixed = options_.fixed;
      fixed.compression = common.compression;
      fixed.source = common.source;
      return ReadFixedLength(specs, options_.record_bytes, fixed, NoLine());
    }
  }
  return ReadTFRecord(specs, common, NoLine());
}

}  // namespace pipeline::cli
