// A record per file, and the number of the class folder that it lies in.

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/engine/transform_op.h"
#include "src/formats/files/class_folders.h"
#include "src/formats/files/whole_file.h"
#include "src/formats/registry/registry.h"
#include "src/io/wrong_file.h"
#include "src/readers/source.h"

namespace pipeline {
namespace internal {
namespace {

class WholeFile : public Format {
 public:
  explicit WholeFile(bool sniff) : sniff_(sniff) {}

  std::string Name() const override { return "WholeFile"; }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    const std::string_view contents = in.Peek(SIZE_MAX);
    if (sniff_) RefusePlaceholder(contents);
    in.Skip(contents.size());
    return contents;
  }

  std::string Key(const std::string& file, int64_t /*record*/,
                  int64_t /*offset*/) const override {
    return file;
  }

  bool IsWholeFile() const override { return true; }

 private:
  static void RefusePlaceholder(std::string_view contents) {
    if (const std::optional<std::string> what = DescribePlaceholder(contents))
      Fail(Code::kDataLoss, "{}", *what);
  }

  bool sniff_;
};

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

std::optional<std::string> DescribePlaceholder(std::string_view contents) {
  constexpr size_t kMaxPlaceholderBytes = 1024;
  if (contents.size() > kMaxPlaceholderBytes) return std::nullopt;
  const FileType type = SniffFile(contents);
  if (type.kind != FileKind::kPlaceholder) return std::nullopt;
  return DescribeWrongFile(type, "the data");
}

std::shared_ptr<const Format> WholeFileFormat(bool sniff) {
  return std::make_shared<WholeFile>(sniff);
}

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
    return std::make_shared<const std::vector<int64_t>>(
        internal::ClassLabels(files, *source.files(), options.classes));
  });
  return internal::MakeTransform<internal::LabelTransform>(
      whole, {options.label, labels}, source.info().location);
}

}  // namespace pipeline
