// A record per file, and the number of the class folder that it lies in.

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/engine/transform_op.h"
#include "src/formats/files/class_folders.h"
#include "src/formats/files/whole_file.h"
#include "src/formats/registry/registry.h"
#include "src/readers/source.h"
#include "src/sharding/filespec.h"

namespace pipeline {
namespace internal {
namespace {

class LabelTransform final : public Transform {
 public:
  using Labels = std::shared_ptr<const std::vector<int64_t>>;  // By file.

  static constexpr const char* kType = "Label";

  struct Arguments {
    std::string field;
    Labels labels;
  };

  static std::string Describe(const Arguments& args) {
    uint64_t hash = 0;
    for (const uint64_t label : *args.labels) hash = Hash({hash, label});
    return fmt::format("{}, labels={:016x}", Quote(args.field), hash);
  }

  LabelTransform(const Arguments& args, TransformSetup& setup)
      : labels_(args.labels) {
    setup.fields.push_back({args.field, DType::kInt64});
  }

  void Apply(Block& block, TransformContext& context) const override {
    ColumnBuilder column(schema()->back(), block.rows(), &context.pool());
    auto* out = reinterpret_cast<int64_t*>(column.AllocateRows());
    for (const Address& address : block.addresses)
      *out++ = (*labels_)[address.file];
    block.columns.push_back(column.Finish());
  }

 private:
  Labels labels_;
};

const Factory kReadFilesFactory("read_files", [](CallReader& call) {
  auto options = call.SourceOptions<ReadFilesOptions>();
  call.Read("label", options.label);
  call.Read("classes", options.classes);
  return ReadFiles(call.files(), options, call.at());
});

}  // namespace

constinit const FileFormat kWholeFiles = {
    .name = "files",
    .title = "whole files",
    .records = RecordKind::kWholeFile,
    .options = "label classes",
    .default_compression = Compression::kNone,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      ReadFilesOptions whole = {.compression = options.compression,
                                .source = options.source};
      whole.label = options.label;
      whole.classes = options.classes;
      return ReadFiles(files, whole, at);
    }};

}  // namespace internal

std::vector<std::string> FindClasses(const Files& files) {
  return internal::ClassFolders(
             files, internal::ExpandSpecs(files, SourceOptions{}.max_shards,
                                          internal::Folders::kOpened))
      .Names();
}

Dataset ReadFiles(const Files& files, const ReadFilesOptions& options,
                  const Location& at) {
  if (options.label.empty() && !options.classes.empty()) {
    internal::FailArgument("{} needs {}, the name of a field.",
                           Option("`classes`"), Option("`label`"));
  }
  Dataset whole = internal::MakeDataset<internal::SourceOp>(
      "ReadFiles", at, files, internal::WholeFileFormat(options.source.sniff),
      ReadOptions{options.compression, options.source});
  if (options.label.empty()) return whole;
  const auto& source =
      static_cast<const internal::SourceOp&>(*internal::OpOf(whole));
  const auto labels = source.info().Annotating([&] {
    const internal::ClassFolders folders(files, *source.files());
    return std::make_shared<const std::vector<int64_t>>(folders.Labels(
        options.classes.empty() ? folders.Names() : options.classes));
  });
  return internal::MakeTransform<internal::LabelTransform>(
      whole, {options.label, labels}, source.info().location);
}

}  // namespace pipeline
