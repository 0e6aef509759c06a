#include "cli/input.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "cli/flags.h"
#include "cli/messages.h"

namespace pipeline::cli {
namespace {

template <typename T>
std::optional<Tensor> NumberTensor(std::string_view text) {
  const std::optional<T> number = ParseNumber<T>(text);
  return number ? std::optional(Tensor::Of(*number)) : std::nullopt;
}

std::optional<Tensor> ParseValue(std::string_view text, DType dtype) {
  if (IsString(dtype)) return Tensor::OfStrings({&text, 1}, {}, dtype);
  if (dtype == DType::kInt64) return NumberTensor<int64_t>(text);
  if (dtype == DType::kFloat32) return NumberTensor<float>(text);
  if (dtype == DType::kFloat64) return NumberTensor<double>(text);
  if (text != "true" && text != "false") return std::nullopt;
  return Tensor::Of(text == "true");
}

// Reads each --default as a value of its feature's type.
Features WithDefaults(Features features,
                      const std::map<std::string, std::string>& defaults) {
  for (const auto& [name, text] : defaults) {
    const auto found =
        std::ranges::find(features, name, &Features::value_type::first);
    if (found == features.end()) {
      throw UsageError(
          fmt::format("--default {0}=... needs --feature {0}=TYPE.", name));
    }
    Feature& feature = found->second;
    feature.default_value = ParseValue(text, feature.dtype);
    if (!feature.default_value) {
      throw UsageError(fmt::format("--default: '{}' is no {}, as '{}' is.",
                                   text, DTypeName(feature.dtype), name));
    }
  }
  return features;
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
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (names.size() == keys) return {"*"};
  return names;
}

const FileFormat* FormatTaking(std::string_view option) {
  return *std::find_if(
      FileFormats().begin(), FileFormats().end(),
      [&](const FileFormat* format) { return format->Takes(option); });
}

// Null unless a flag is given that only one format has.
const FileFormat* FormatOfFlags(const InputOptions& options) {
  if (options.open.record_bytes > 0) return FormatTaking("record_bytes");
  if (!options.open.label.empty()) return FormatTaking("label");
  for (const auto& [flag, option] : options.format_flags) {
    if (option == "tokens" || option == "key") return FormatTaking(option);
  }
  return nullptr;
}

// A folder of tokens may also hold a tokenizer, logs and the like.
std::vector<std::string> TokenFilesAmong(const std::vector<FileInfo>& files) {
  std::vector<std::string> names;
  for (const FileInfo& file : files) {
    const std::string extension = Extension(file.name);
    if (extension == "bin" || extension == "idx" || extension == "npy")
      names.push_back(file.name);
  }
  return names;
}

const FileFormat* ChooseFormat(const std::vector<FileInfo>& files,
                               bool in_folder, const FormatOptions& options) {
  const auto [format, unanimous] = DetectFormat(files, in_folder, options);
  if (!unanimous) {
    PrintError(fmt::format(
        "warning: The files seem to differ in format, and all are read as {}. "
        "Name only those of one format, or give --format.",
        format->title));
  }
  return format;
}

}  // namespace

Input::Input(InputOptions options) : options_(std::move(options)) {
  FormatOptions& open = options_.open;
  bool in_folder = false;
  for (const std::string& spec : options_.files) {
    const std::optional<std::string> glob = FolderGlob(spec);
    in_folder = in_folder || glob;
    specs_.push_back(glob.value_or(spec));
  }
  if (options_.format == nullptr) options_.format = FormatOfFlags(options_);
  ListFiles();
  open.compression = options_.compression.value_or(Compression::kAuto);
  if (options_.format == nullptr)
    options_.format = ChooseFormat(files_, in_folder, open);
  open.compression =
      options_.compression.value_or(format().default_compression);

  for (const auto& [flag, option] : options_.format_flags) {
    if (format().Takes(option)) continue;
    throw UsageError(
        fmt::format("{} is not for {}, which the files are read as. --format "
                    "chooses another format.",
                    flag, format().title));
  }
  if (format().Takes("record_bytes") && open.record_bytes == 0) {
    throw UsageError("Records of a fixed length need --record-bytes.");
  }
  if (in_folder && format().Takes("tokens")) {
    if (auto names = TokenFilesAmong(files_); !names.empty())
      specs_ = std::move(names);
  }
  if (format().list != nullptr) files_ = format().list(specs_, open);
  if (format().open != nullptr) return;
  // Leaves out _SUCCESS, README and the like, as the source does.
  const std::vector<std::string> names =
      python_format().list(options_.files, open);
  const std::set<std::string_view> table(names.begin(), names.end());
  std::erase_if(
      files_, [&](const FileInfo& file) { return !table.contains(file.name); });
}

void Input::ListFiles() {
  try {
    files_ = ExpandFiles(specs_, options_.open.source.max_shards);
  } catch (const Error& error) {
    // What is missing may be the prefix of Megatron's pair of files.
    const FileFormat* tokens = FormatTaking("tokens");
    const bool is_missing = error.code() == Code::kNotFound ||
                            error.code() == Code::kPermissionDenied;
    if (!is_missing ||
        (options_.format != nullptr && options_.format != tokens))
      throw;
    files_ = tokens->list(specs_, options_.open);
    if (options_.format == nullptr &&
        DetectFormat(files_, false, options_.open).format != tokens)
      throw;
  }
}

const PythonFormat& Input::python_format() const {
  const auto found = options_.python_formats.find(format().name);
  if (found != options_.python_formats.end()) return found->second;
  throw Error(
      Code::kFailedPrecondition,
      fmt::format("{} is read through pyarrow, which this stand-alone program "
                  "cannot call. Install the Python package with `pip install "
                  "'.[parquet]'` in infeed's source folder, and run `python -m "
                  "infeed` with the same arguments.",
                  format().title));
}

int64_t Input::bytes() const {
  int64_t total = 0;
  for (const FileInfo& file : files_) total += file.size;
  return total;
}

bool Input::MayMissKeys() const {
  return format().has_paths && options_.open.columns.empty() &&
         HasDottedName(options_.open.features);
}

Dataset Input::Read() const { return ReadSpecs(specs_); }

Dataset Input::Read(std::span<const FileInfo> files) const {
  // A store lists many objects with one request, but names cost one each.
  if (files.size() == files_.size()) return Read();
  std::vector<std::string> names;
  for (const FileInfo& file : files) names.push_back(file.name);
  return ReadSpecs(names);
}

Dataset Input::ReadSpecs(const std::vector<std::string>& specs) const {
  FormatOptions open = options_.open;
  if (format().open == nullptr) {
    // The folders between a table and its files can stand for columns.
    return python_format().open(
        options_.files, specs == specs_ ? std::vector<std::string>() : specs,
        open);
  }
  // Classes come from all files, since a subset would be numbered differently.
  if (!open.label.empty()) open.classes = Classes();
  if (format().Takes("features")) {
    const Features features = std::exchange(open.features, {});
    // A --feature sets one field's type, and leaves the other fields in.
    if (open.columns.empty() && !features.empty()) open.columns = {"*"};
    if (MayMissKeys())
      open.columns =
          KeysAndPaths(format().open(specs, open, NoLocation()), features);
    open.features = WithDefaults(features, open.defaults);
  }
  return format().open(specs, open, NoLocation());
}

}  // namespace pipeline::cli
