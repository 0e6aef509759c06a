// The op that reads the file whose path a field holds. read_file_stage.cc runs
// it.

#ifndef PIPELINE_FORMATS_FILES_READ_FILE_H_
#define PIPELINE_FORMATS_FILES_READ_FILE_H_

#include <memory>
#include <optional>
#include <string>

#include "src/engine/per_schema.h"
#include "src/engine/reorder/deferred_ops.h"
#include "src/formats/files/fetch_files.h"

namespace pipeline::internal {

class ReadFileOp : public RowOp, public MovableOp {
 public:
  // Without a resolver, it makes one for the options' root.
  ReadFileOp(OpInfo info, OpPtr input, std::string field,
             ReadFileOptions options,
             std::shared_ptr<const PathResolver> resolver = nullptr);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override;

  std::optional<Mobility> mobility() const override {
    return Mobility{.costly = true, .reads_files = true};
  }
  OpPtr CopyOnto(OpInfo info, OpPtr input) const override;
  std::optional<std::string> NameInInput(
      const std::string& field) const override;

  const PathResolver& resolver() const { return *resolver_; }
  const PerSchema<FileFields>& fields() const { return fields_; }
  int64_t max_record_bytes() const { return options_.max_record_bytes; }
  const std::string& result() const {
    return options_.to.empty() ? field_ : options_.to;
  }

 private:
  std::shared_ptr<const FileFields> FieldsFor(Schema schema) const;

  std::string field_;
  ReadFileOptions options_;
  PerSchema<FileFields> fields_;
  std::shared_ptr<const PathResolver> resolver_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_FILES_READ_FILE_H_
