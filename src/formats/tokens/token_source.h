// The op behind ReadTokens(). Its records are windows or documents, numbered
// across all files, and any of them is found from its number without scanning.

#ifndef PIPELINE_FORMATS_TOKENS_TOKEN_SOURCE_H_
#define PIPELINE_FORMATS_TOKENS_TOKEN_SOURCE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/engine/op.h"
#include "src/formats/tokens/token_file.h"
#include "src/readers/overview.h"

namespace pipeline::internal {

// It gives the tokens as they are stored, or as int64 if the files differ in
// that. An address's offset is the record's number within its file.
class TokenSource final : public Op, public Origin, public HasFiles {
 public:
  // What windows leave out.
  struct Dropped {
    int64_t tails = 0;
    std::string warning{};  // Empty if there is no cause for one.
  };

  // Files without documents are cut into windows of `fallback_length`, if that
  // is given and the options have no length.
  TokenSource(OpInfo info, const Files& files, const ReadTokensOptions& options,
              std::optional<int64_t> fallback_length);

  std::unique_ptr<Stage> Open(const OpenArgs& args) const override;
  std::string Arguments() const override { return arguments_; }
  std::optional<int64_t> LengthFor(ShardSpec rank) const override;
  std::optional<StageState> Merge(
      const std::vector<StageState>& states) const override;
  RecordPlace PlaceOf(const Address& address) const override;
  FileSummary SummaryOfFiles() const override {
    return {NameOf(0), std::ssize(names_), total_bytes_};
  }

  int64_t records() const { return firsts_.back(); }
  int64_t total_bytes() const { return total_bytes_; }
  bool has_urls() const { return has_urls_; }
  const ReadTokensOptions& options() const { return options_; }
  const Dropped& dropped() const { return dropped_; }
  int64_t file_count() const { return std::ssize(files_); }
  const TokenFile& file(int32_t index) const { return files_[index]; }
  // The number of a file's first record. `file` may be the number of files.
  int64_t FirstOf(int32_t file) const { return firsts_[file]; }
  Address AddressOf(int64_t record) const;
  std::string NameOf(int32_t file) const { return RedactUrl(names_[file]); }

  // Where the records' tokens are. A range has an error if its index is bad.
  std::vector<ByteRange> Locate(std::span<const Address> records,
                                Downloads* downloads, BufferPool* pool) const;

 private:
  void CountDocuments();
  void CountWindows(int64_t length);
  Field StoredField() const;
  void AnchorNames();

  ReadTokensOptions options_;
  std::vector<TokenFile> files_;    // With absolute names.
  std::vector<std::string> names_;  // As they were given.
  std::vector<int64_t> firsts_ = {0};
  int64_t total_bytes_ = 0;
  bool has_urls_ = false;
  Dropped dropped_;
  std::string arguments_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TOKENS_TOKEN_SOURCE_H_
