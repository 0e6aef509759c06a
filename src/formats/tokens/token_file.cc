#include "src/formats/tokens/token_file.h"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "pipeline/sniff.h"
#include "src/base/bytes.h"
#include "src/base/url.h"
#include "src/formats/tokens/fail_at.h"
#include "src/io/io_threads.h"
#include "src/io/wrong_file.h"
#include "src/media/npy.h"

namespace pipeline::internal {
namespace {

// llm.c's header is 256 int32s, of which the first three are a magic number, a
// version and the number of tokens.
struct LlmcVersion {
  int32_t magic;
  int32_t version;
  DType dtype;
};
constexpr auto kLlmcVersions = std::to_array<LlmcVersion>({
    {20240520, 1, DType::kUInt16},  // For GPT-2.
    {20240801, 7, DType::kUInt32},  // For Llama 3.
});
constexpr int32_t kLlmcQuestionsMagic = 20240522;
constexpr int64_t kLlmcHeaderBytes = 1024;

std::optional<TokenFile> OpenLlmcShard(const FileInfo& file,
                                       std::string_view head) {
  if (head.size() < 4) return std::nullopt;
  const auto magic = LoadUnaligned<int32_t>(head.data());
  if (magic == kLlmcQuestionsMagic) {
    FailAtByte(Code::kInvalidArgument, file, 0,
               "The file holds llm.c's multiple-choice questions, and is no "
               "shard of tokens.");
  }
  const auto* known =
      std::ranges::find(kLlmcVersions, magic, &LlmcVersion::magic);
  if (known == kLlmcVersions.end()) return std::nullopt;
  if (file.size < kLlmcHeaderBytes) {
    FailAtByte(Code::kDataLoss, file, file.size,
               "The llm.c shard is cut short within its header.");
  }
  if (const auto version = LoadUnaligned<int32_t>(&head[4]);
      version != known->version) {
    FailAtByte(Code::kUnimplemented, file, 4,
               "The llm.c shard has version {}, and with its magic number only "
               "version {} is known.",
               version, known->version);
  }
  TokenFile shard = {file, known->dtype, kLlmcHeaderBytes};
  const int64_t count = LoadUnaligned<uint32_t>(&head[8]);
  if (const int64_t end = shard.OffsetOf(count); end != file.size) {
    FailAtByte(Code::kDataLoss, file, std::min(end, file.size),
               "The llm.c shard {}: its header counts {} tokens of {}, which "
               "end at byte {}, but it has {} bytes.",
               end > file.size ? "is cut short" : "is too long", count,
               DTypeName(shard.dtype), end, file.size);
  }
  return shard;
}

TokenFile OpenNpyTokens(const FileInfo& file, int64_t header_bytes) {
  constexpr int64_t kMaxHeader = int64_t{1} << 20;
  const std::string header =
      ReadRangeOf(file, 0, std::min({header_bytes, file.size, kMaxHeader}));
  NpyArray array;
  try {
    array = NpyArray::ParseHeader(header);
  } catch (const Error& error) {
    FailAtByte(error.code(), file, 0, "{}", error.marked_message());
  }
  try {
    array.CheckSize(file.size - header_bytes);
  } catch (const Error& error) {
    FailAtByte(error.code(), file, header_bytes, "{}", error.marked_message());
  }
  if (!IsInteger(array.dtype) || array.shape.empty() ||
      array.shape.size() > 2) {
    FailAtByte(Code::kInvalidArgument, file, 0,
               "The .npy array is {}{}, but token ids are integers, on one "
               "axis or two.",
               DTypeName(array.dtype), ShapeString(array.shape));
  }
  const bool has_rows = array.shape.size() == 2;
  if (array.big_endian || (array.fortran_order && has_rows)) {
    FailAtByte(Code::kUnimplemented, file, 0,
               "The .npy array is {}. Save np.ascontiguousarray(array, '{}') "
               "instead.",
               array.big_endian ? "big-endian" : "stored column by column",
               DTypeName(array.dtype));
  }
  TokenFile tokens = {file, array.dtype, header_bytes};
  if (has_rows) {
    tokens.row_tokens = array.shape[1];
    tokens.documents = array.shape[1] > 0 ? array.shape[0] : 0;
  }
  return tokens;
}

// Whether a file that has no header of tokens is plainly something else.
bool IsOtherThanTokens(const FileInfo& file, std::string_view head,
                       const FileType& type, bool has_byte_tokens) {
  if (type.kind == FileKind::kUnknown) return false;
  if (!type.is_text()) {
    return type.sure ||
           (type.kind == FileKind::kCompressed && IsNamedCompressed(file.name));
  }
  // Sniffing takes all that has no NUL for text, and wide ids may have none.
  constexpr size_t kEnoughToTell = 16;
  const auto is_ascii_text = [](char c) {
    return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t';
  };
  return !has_byte_tokens && (type.kind != FileKind::kText ||
                              (head.size() >= kEnoughToTell &&
                               std::ranges::all_of(head, is_ascii_text)));
}

// Opens one file, in two steps, between which its .idx is looked for.
class TokenFileOpener {
 public:
  TokenFileOpener(ListedTokens listed, ReadTokensOptions options)
      : listed_(std::move(listed)), options_(options) {}

  void ReadHeader() {
    const FileInfo& file = listed_.data;
    const std::string head =
        ReadRangeOf(file, 0, std::min<int64_t>(file.size, kSniffedBytes));
    const FileType type = SniffFile(head, file.size);
    if (!listed_.index) {
      result_ = type.kind == FileKind::kArray
                    ? OpenNpyTokens(file, type.header_bytes)
                    : OpenLlmcShard(file, head);
    }
    const bool has_byte_tokens =
        options_.dtype && DTypeSize(*options_.dtype) == 1;
    if (options_.source.sniff &&
        IsOtherThanTokens(file, head, type, has_byte_tokens))
      other_type_ = type;
  }

  // Null if the file has a header of its own.
  ListedTokens* WantsIndex() { return result_ ? nullptr : &listed_; }

  void Finish() {
    if (!result_)
      result_ = listed_.index ? OpenPair(*listed_.index) : OpenBare();
    if (options_.dtype && *options_.dtype != result_->dtype) {
      FailArgument("{} is {}, but {} says that its tokens are {}.",
                   Option("dtype"), DTypeName(*options_.dtype),
                   Quote(RedactUrl(listed_.index.value_or(listed_.data).name)),
                   DTypeName(result_->dtype));
    }
  }

  TokenFile TakeResult() { return std::move(result_).value_or(TokenFile()); }

 private:
  TokenFile OpenPair(const FileInfo& index_file) const {
    try {
      MegatronIndex index = MegatronIndex::Open(index_file, listed_.data);
      return {.data = listed_.data,
              .dtype = index.dtype,
              .index = index,
              .documents = index.documents};
    } catch (const Error& error) {
      if (error.code() == Code::kDataLoss) RefuseOtherType();
      throw;
    }
  }

  TokenFile OpenBare() const {
    const FileInfo& file = listed_.data;
    RefuseOtherType();
    if (!options_.dtype) {
      FailArgument(
          "{} {}, and no .idx lies beside it, so nothing says how wide its "
          "tokens are. If it holds bare ids, give {}, such as uint16 or "
          "uint32.",
          Quote(RedactUrl(file.name)),
          file.size == 0 ? "is empty" : "has no header", Option("dtype"));
    }
    TokenFile bare = {file, *options_.dtype};
    if (const int64_t end = bare.OffsetOf(bare.tokens()); end != file.size) {
      FailAtByte(Code::kDataLoss, file, end,
                 "The file ends within a token of {}. It is cut short, or {} "
                 "is wrong.",
                 DTypeName(bare.dtype), Option("dtype"));
    }
    return bare;
  }

  void RefuseOtherType() const {
    if (!other_type_) return;
    FileType type = *other_type_;
    if (type.kind == FileKind::kCompressed)
      type.advice = "Tokens are read by their offsets, so unpack it first.";
    if (type.kind == FileKind::kText)
      type.advice = "Text becomes tokens with tokenize.";
    if (type.kind == FileKind::kTokens)
      type.advice = "Its name must end in .idx, and that of its data in .bin.";
    FailAtByte(Code::kInvalidArgument, listed_.data, 0,
               "{} To read its bytes as they are, give {} and {}.",
               DescribeWrongFile(type, "tokens"), Option("dtype"),
               Option("sniff=False"));
  }

  ListedTokens listed_;
  ReadTokensOptions options_;
  std::optional<FileType> other_type_;
  std::optional<TokenFile> result_;
};

using Openers = std::shared_ptr<std::vector<TokenFileOpener>>;

// Several at once if `waits`. The error is always that of the first bad file.
void ForEachOpener(const Openers& openers, bool waits,
                   void (TokenFileOpener::*step)()) {
  constexpr size_t kWidth = 32;
  if (!waits) return static_cast<void>(std::ranges::for_each(*openers, step));
  RunAllOnIoThreads(openers->size(), kWidth,
                    [openers, step](size_t i, const std::stop_token& stop) {
                      const StopScope scope(stop);
                      std::invoke(step, (*openers)[i]);
                    });
}

}  // namespace

std::vector<TokenFile> OpenTokenFiles(const Files& files,
                                      const ReadTokensOptions& options) {
  constexpr size_t kManyFiles = 256;
  if (options.dtype && !IsInteger(*options.dtype)) {
    FailArgument("{} is {}, but token ids are integers.", Option("dtype"),
                 DTypeName(*options.dtype));
  }
  const auto openers = std::make_shared<std::vector<TokenFileOpener>>();
  bool waits = false;
  for (ListedTokens& file : ListTokenFiles(files, options.source.max_shards)) {
    waits = waits || IsRemote(file.data.name) || openers->size() > kManyFiles;
    openers->emplace_back(std::move(file), options);
  }
  ForEachOpener(openers, waits, &TokenFileOpener::ReadHeader);
  std::vector<ListedTokens*> headless;
  for (TokenFileOpener& opener : *openers) {
    if (ListedTokens* file = opener.WantsIndex()) headless.push_back(file);
  }
  FindIndexes(headless);
  ForEachOpener(openers, waits, &TokenFileOpener::Finish);

  std::vector<TokenFile> opened;
  opened.reserve(openers->size());
  for (TokenFileOpener& opener : *openers)
    opened.push_back(opener.TakeResult());
  return opened;
}

}  // namespace pipeline::internal
