#include "src/formats/files/read_file.h"

#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/fail.h"

namespace pipeline {
namespace internal {
namespace {

const Factory kReadFileFactory("read_file", [](CallReader& call) {
  ReadFileOptions options;
  call.Read("to", options.to);
  call.Read("root", options.root);
  call.Read("max_record_bytes", options.max_record_bytes);
  return call.input().ReadFile(call.Get<std::string>("field"), options,
                               call.at());
});

}  // namespace

ReadFileOp::ReadFileOp(OpInfo info, OpPtr input, std::string field,
                       ReadFileOptions options,
                       std::shared_ptr<const PathResolver> resolver)
    : RowOp(std::move(info), std::move(input), RowMapping::kOneToOne),
      field_(std::move(field)),
      options_(std::move(options)),
      fields_(schema(),
              [this](const Schema& given) { return FieldsFor(given); }),
      resolver_(resolver
                    ? std::move(resolver)
                    : std::make_shared<const PathResolver>(options_.root)) {
  CheckPositive("max_record_bytes", options_.max_record_bytes);
  if (fields_.known() != nullptr) SetSchema(fields_.known()->schema);
  ChangeRoles().Reset(result());
}

std::shared_ptr<const FileFields> ReadFileOp::FieldsFor(Schema schema) const {
  const size_t paths = FieldIndex(schema, field_);
  const Field field = schema[paths];
  // JSON Lines gives a list of strings as json.
  const bool is_json = field.dtype == DType::kJson;
  if (!IsString(field.dtype) || (is_json && !field.shape.empty())) {
    FailArgument(
        "The field {} holds no paths, which are str or bytes. If the files' "
        "names are numbers, have the source read it as str.",
        FieldString(field));
  }
  const size_t contents = result() == field_ ? paths : schema.size();
  if (contents != paths) schema.emplace_back();
  schema[contents] = {result(), DType::kString,
                      is_json ? Shape{-1} : field.shape};
  return std::make_shared<const FileFields>(
      FileFields{paths, contents, MakeSchema(std::move(schema))});
}

// Without the root and the limit, so that a run can resume after the files have
// moved, or with a higher limit. A root's commit on the Hub decides the data.
std::string ReadFileOp::Arguments() const {
  std::string text = Quote(field_);
  if (result() != field_) text += ", to=" + Quote(result());
  if (const std::string commit = resolver_->commit(); !commit.empty())
    text += ", revision=" + commit;
  return text;
}

OpPtr ReadFileOp::CopyOnto(OpInfo info, OpPtr input) const {
  return std::make_shared<const ReadFileOp>(std::move(info), std::move(input),
                                            field_, options_, resolver_);
}

std::optional<std::string> ReadFileOp::NameInInput(
    const std::string& field) const {
  if (field == result()) return std::nullopt;
  return field;
}

}  // namespace internal

Dataset Dataset::ReadFile(const std::string& field,
                          const ReadFileOptions& options,
                          const Location& at) const {
  return internal::MakeDataset<internal::ReadFileOp>("ReadFile", at, op_, field,
                                                     options);
}

}  // namespace pipeline
