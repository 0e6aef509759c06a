// The op behind every Dataset that reads files, in any Format.

#ifndef PIPELINE_STAGES_SOURCE_H_
#define PIPELINE_STAGES_SOURCE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/filespec.h"
#include "pipeline/format.h"
#include "src/runtime/op.h"

namespace pipeline::internal {

class SourceOp : public Op, public Origin {
 public:
  // A whole-file format gives the field `key` before `value`.
  SourceOp(OpInfo info, const Files& files,
           std::shared_ptr<const Format> format, const ReadOptions& options);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override;
  std::optional<int64_t> Length() const override;
  std::string DataName() const override;
  RecordPlace PlaceOf(const Address& address) const override;
  // What reads that file, where files differ as their headers do. It lasts as
  // long as the op. Called from tasks.
  virtual const Format& FormatOf(int64_t /*file*/) const { return *format_; }

  const std::string& FileName(int64_t file) const {
    return (*files_)[file].name;
  }

  const std::shared_ptr<const std::vector<FileInfo>>& files() const {
    return files_;
  }
  // The name, made absolute when the op was built.
  std::string Path(int64_t file) const {
    return FileName(file).starts_with('/') ? FileName(file)
                                           : folder_ + FileName(file);
  }
  const Format& format() const { return *format_; }
  const ReadOptions& options() const { return options_; }

 private:
  std::shared_ptr<const std::vector<FileInfo>> files_;
  std::shared_ptr<const Format> format_;
  ReadOptions options_;
  std::string folder_;
};

// What a source keeps of its OpenArgs.
struct SourceRun {
  SourceRun(const SourceOp& op, const OpenArgs& args)
      : source(&op),
        context(&args.context),
        copy(static_cast<uint32_t>(args.stream)),
        tolerant(args.tolerant) {}

  const SourceOp* source;
  Context* context;
  uint32_t copy;  // For its rows' addresses.
  bool tolerant;
};

// The two ways to go through the files that `order` lists: one after another,
// or several in turn.
std::unique_ptr<Stage> OpenSequential(const SourceOp& source,
                                      std::vector<int64_t> order,
                                      const OpenArgs& args);
std::unique_ptr<Stage> OpenInterleaved(const SourceOp& source,
                                       std::vector<int64_t> order,
                                       const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_SOURCE_H_
