// Where the tokens of a file are, as its header or its index says.

#ifndef PIPELINE_FORMATS_TOKENS_TOKEN_FILE_H_
#define PIPELINE_FORMATS_TOKENS_TOKEN_FILE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "pipeline/token_files.h"
#include "src/formats/tokens/megatron_index.h"

namespace pipeline::internal {

struct TokenFile {
  FileInfo data;
  DType dtype = DType::kUInt16;
  int64_t header_bytes = 0;
  // One of these is set if the file has documents.
  std::optional<MegatronIndex> index{};
  std::optional<int64_t> row_tokens{};  // Of an array with two axes.
  int64_t documents = 0;

  bool has_documents() const { return index || row_tokens; }
  int64_t width() const { return static_cast<int64_t>(DTypeSize(dtype)); }
  int64_t tokens() const { return (data.size - header_bytes) / width(); }
  int64_t OffsetOf(int64_t token) const {
    return header_bytes + token * width();
  }
};

// A file of tokens, and its .idx if the specs name that too.
struct ListedTokens {
  FileInfo data;
  std::optional<FileInfo> index{};
};

// As ExpandFiles(), but a prefix or an .idx stands for its .bin.
std::vector<ListedTokens> ListTokenFiles(const Files& files,
                                         int64_t max_shards);
// Looks for the .idx of each .bin that has none yet.
void FindIndexes(const std::vector<ListedTokens*>& files);
// Whether some .bin among the files has Megatron's index beside it.
bool HasMegatronPair(const std::vector<FileInfo>& files);

// Lists the files, and reads and checks their headers.
std::vector<TokenFile> OpenTokenFiles(const Files& files,
                                      const ReadTokensOptions& options);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TOKENS_TOKEN_FILE_H_
