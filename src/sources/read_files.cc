// A record per file, and the number of the class folder that it lies in.

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "src/core/fail.h"
#include "src/core/random.h"
#include "src/readers/formats.h"
#include "src/runtime/transform.h"
#include "src/sharding/filespec.h"
#include "src/sources/source.h"

namespace pipeline {
namespace internal {
namespace {

// The distinct folders that some files lie in.
class ClassFolders {
 public:
  explicit ClassFolders(const std::vector<FileInfo>& files) {
    std::map<std::string_view, size_t> seen;
    for (const FileInfo& file : files) {
      const std::string_view name = file.name;
      const auto [entry, is_new] =
          seen.emplace(name.substr(0, name.rfind('/') + 1), folders_.size());
      if (is_new) {
        // Spelt out, since "." and ".." are not the names of classes.
        const std::filesystem::path path =
            std::filesystem::absolute(RedactUrl(name));
        folders_.push_back({path.lexically_normal().parent_path(), file.name});
      }
      of_file_.push_back(entry->second);
    }
  }

  // Refuses layouts whose numbers would be wrong without anyone noticing.
  std::vector<std::string> Names() const {
    std::map<std::filesystem::path, const Folder*> by_path;
    std::set<std::string> names;
    for (const Folder& folder : folders_) {
      by_path.emplace(folder.path, &folder);
      names.insert(folder.path.filename());
    }
    for (const Folder& folder : folders_) {
      for (auto up = folder.path; up.has_relative_path();) {
        up = up.parent_path();
        const auto outer = by_path.find(up);
        if (outer == by_path.end()) continue;
        FailArgument(
            "The class folder of {} lies inside that of {}. Leave out stray "
            "files with a pattern such as 'train/*/*.jpg', or name the folders "
            "that count in `classes`.",
            Quote(folder.first_file), Quote(outer->second->first_file));
      }
    }
    if (names.size() == 1 && by_path.size() > 1) {
      FailArgument(
          "Every file lies in a folder named {}, as {} does, so all would have "
          "one label. Name the folders that count in `classes`.",
          Quote(*names.begin()), Quote(folders_[0].first_file));
    }
    return {names.begin(), names.end()};
  }

  // For each file, the index of the nearest folder above it that is a class.
  std::vector<int64_t> Labels(const std::vector<std::string>& classes) const {
    std::map<std::string, int64_t> numbers;
    for (const std::string& name : classes) {
      if (!numbers.emplace(name, std::ssize(numbers)).second) {
        FailArgument("The class {} is given twice.", Quote(name));
      }
    }
    std::vector<int64_t> of_folder;
    for (const Folder& folder : folders_) {
      auto up = folder.path;
      for (; !numbers.contains(up.filename()); up = up.parent_path()) {
        if (up.has_relative_path()) continue;
        FailArgument("{} lies in the folder {}, which is not among `classes`.",
                     Quote(folder.first_file),
                     Quote(folder.path.filename().string()));
      }
      of_folder.push_back(numbers[up.filename()]);
    }
    std::vector<int64_t> labels;
    labels.reserve(of_file_.size());
    for (const size_t folder : of_file_) labels.push_back(of_folder[folder]);
    return labels;
  }

 private:
  struct Folder {
    std::filesystem::path path;
    std::string first_file;
  };

  std::vector<Folder> folders_;
  std::vector<size_t> of_file_;
};

class LabelStep : public Step {
 public:
  using Labels = std::shared_ptr<const std::vector<int64_t>>;  // By file.

  static std::string Describe(const OpInfo& /*op*/, const std::string& field,
                              const Labels& labels) {
    uint64_t hash = 0;
    for (const uint64_t label : *labels) hash = Hash({hash, label});
    return fmt::format("{}, labels={:016x}", Quote(field), hash);
  }

  LabelStep(const OpInfo& op, Schema fields, const std::string& field,
            Labels labels)
      : Step(op), labels_(std::move(labels)) {
    fields.push_back({field, DType::kInt64});
    SetSchema(std::move(fields));
  }

  void Apply(Block& block, const StepContext& /*context*/) const override {
    Column& column = block.columns.emplace_back();
    column.owner = labels_;
    column.cells.reserve(block.rows());
    for (const Address& address : block.addresses) {
      column.cells.push_back(
          {reinterpret_cast<const char*>(&(*labels_)[address.file])});
    }
  }

 private:
  Labels labels_;
};

}  // namespace
}  // namespace internal

std::vector<std::string> FindClasses(const Files& files) {
  return internal::ClassFolders(
             internal::ExpandSpecs(files, SourceOptions{}.max_shards,
                                   internal::Folders::kOpened))
      .Names();
}

Dataset ReadFiles(const Files& files, const ReadFilesOptions& options,
                  const Location& at) {
  if (options.label.empty() && !options.classes.empty()) {
    internal::FailArgument("`classes` needs `label`, the name of a field.");
  }
  Dataset whole = internal::MakeDataset<internal::SourceOp>(
      "ReadFiles", at, files, internal::WholeFileFormat(),
      ReadOptions{options.compression, options.source});
  if (options.label.empty()) return whole;
  const auto& source =
      static_cast<const internal::SourceOp&>(*internal::OpOf(whole));
  const auto labels = source.info().Blaming([&] {
    const internal::ClassFolders folders(*source.files());
    return std::make_shared<const std::vector<int64_t>>(folders.Labels(
        options.classes.empty() ? folders.Names() : options.classes));
  });
  return internal::MakeTransform<internal::LabelStep>(
      "Label", at, internal::OpOf(whole), options.label, labels);
}

}  // namespace pipeline
