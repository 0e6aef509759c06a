// Files of token ids: Megatron's .bin and .idx, llm.c's shards, .npy arrays,
// and bare numbers.

#ifndef PIPELINE_TOKEN_FILES_H_
#define PIPELINE_TOKEN_FILES_H_

#include <cstdint>
#include <optional>

#include "pipeline/dataset.h"

namespace pipeline {

// What becomes of a file's last tokens, if they fill no window.
enum class Tail : uint8_t {
  kDrop,  // Each tail counts in LoaderStats::records_dropped.
  kKeep,  // It makes a shorter window.
  kError,
};

struct ReadTokensOptions {
  // The tokens in a window. Windows ignore documents, and never span two files.
  // Without it, a record is a document, or a row of a .npy array with two axes.
  std::optional<int64_t> length{};
  // How many tokens a window shares with the next.
  int64_t overlap = 0;
  // How the ids are stored, for files that have neither a header nor an .idx.
  std::optional<DType> dtype{};
  // By default tails are dropped, with a warning if they hold over 1% of the
  // tokens.
  std::optional<Tail> tail{};
  SourceOptions source{};
};

// The field `tokens`, of int64. Megatron's pair of files may be named by either
// of them, by both, or by their prefix. Only headers are read now, and they are
// checked against the files' sizes. The length is known, and ShuffleGlobal()
// needs no index.
Dataset ReadTokens(const Files& files, const ReadTokensOptions& options = {},
                   const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_TOKEN_FILES_H_
