// Turns text into the ids that Hugging Face's `tokenizers` library gives.

#ifndef PIPELINE_TOKENIZER_H_
#define PIPELINE_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pipeline {

namespace internal {
struct Access;
struct TokenizerImpl;
}  // namespace internal

struct EncodeOptions {
  // Those that the tokenizer puts around each text, such as [CLS] and [SEP].
  bool add_special_tokens = true;
  // Encode a special token that stands in the text as any other characters.
  bool split_special_tokens = false;
};

// A byte-level BPE tokenizer. It is immutable, cheap to copy and safe to share
// between threads. Its copies share a cache of words, of up to 48 MiB.
//
// The file's own padding and truncation are not applied. A file that needs
// anything else that is not built in, such as a WordPiece model, throws
// Unimplemented, which names that.
class Tokenizer {
 public:
  // From a tokenizer.json, or a folder that holds one.
  explicit Tokenizer(const std::string& path);
  // From such a file's contents. `name` is for errors.
  static Tokenizer FromJson(std::string_view json, std::string_view name = {});

  // Throws InvalidArgument unless the text is UTF-8.
  std::vector<int32_t> Encode(std::string_view text,
                              const EncodeOptions& options = {}) const;
  // `token` is spelled as in the file.
  std::optional<int32_t> TokenToId(std::string_view token) const;
  // One more than the highest id.
  size_t vocab_size() const;
  // A hash of all that decides the ids, by which a saved state knows it.
  std::string fingerprint() const;

 private:
  friend struct internal::Access;

  explicit Tokenizer(std::shared_ptr<const internal::TokenizerImpl> impl)
      : impl_(std::move(impl)) {}

  std::shared_ptr<const internal::TokenizerImpl> impl_;
};

struct TokenizeOptions {
  // If not empty, the ids are a new field of this name, and the text stays.
  std::string to{};
  // As in EncodeOptions.
  bool add_special_tokens = true;
  // Ids to put before and after all others, such as the end of a document.
  std::vector<int64_t> prepend{};
  std::vector<int64_t> append{};
  // The text's last ids are left out, so that there are at most this many in
  // all. The special tokens, `prepend` and `append` are kept.
  std::optional<int64_t> max_length{};
  bool split_special_tokens = false;
};

}  // namespace pipeline

#endif  // PIPELINE_TOKENIZER_H_
