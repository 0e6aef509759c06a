#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "pipeline/internal/call_reader.h"
#include "src/base/url.h"
#include "src/formats/registry/registry.h"
#include "src/formats/tokens/fail_at.h"
#include "src/formats/tokens/token_source.h"
#include "src/io/file.h"
#include "src/readers/record_order.h"
#include "src/sharding/assign_splits.h"
#include "src/sharding/fingerprint.h"

namespace pipeline {
namespace internal {

template <>
constexpr auto kChoices<Tail> = std::array{"drop", "keep", "error"};

namespace {

void CheckTokenOptions(const ReadTokensOptions& options) {
  constexpr int64_t kMaxLength = int64_t{1} << 56;  // No offset can overflow.
  CheckPositive("max_record_bytes", options.source.max_record_bytes);
  CheckNotNegative("overlap", options.overlap);
  if (!options.length) {
    if (options.overlap == 0) return;
    FailArgument("Only windows can overlap. Give {} with {}.", Option("length"),
                 Option("overlap"));
  }
  if (CheckPositive("length", *options.length) > kMaxLength) {
    FailArgument("length is {}, but must be at most {}.", *options.length,
                 kMaxLength);
  }
  if (options.overlap >= *options.length) {
    FailArgument("{} is {}, but must be less than {}, which is {}.",
                 Option("overlap"), options.overlap, Option("length"),
                 *options.length);
  }
}

Dataset MakeTokens(const Files& files, const ReadTokensOptions& options,
                   std::optional<int64_t> fallback_length, const Location& at) {
  const Dataset stored = MakeDataset<TokenSource>("ReadTokens", at, files,
                                                  options, fallback_length);
  // A cast that widens is deferred, so a batch that follows does it as it pads.
  return stored.Cast("tokens", DType::kInt64, OpOf(stored)->info().location);
}

const Factory kReadTokensFactory("read_tokens", [](CallReader& call) {
  ReadTokensOptions options = {.source =
                                   call.SourceOptions<ReadOptions>().source};
  call.Read("length", options.length);
  call.Read("overlap", options.overlap);
  call.Read("dtype", options.dtype);
  call.Read("tail", options.tail);
  return ReadTokens(call.files(), options, call.at());
});

}  // namespace

TokenSource::TokenSource(OpInfo info, const Files& files,
                         const ReadTokensOptions& options,
                         std::optional<int64_t> fallback_length)
    : Op(std::move(info)), options_(options) {
  CheckTokenOptions(options);
  files_ = OpenTokenFiles(files, options);
  if (!options_.length &&
      !std::ranges::all_of(files_, &TokenFile::has_documents))
    options_.length = fallback_length;
  options_.length ? CountWindows(*options_.length) : CountDocuments();
  SetSchema(MakeSchema({StoredField()}));

  std::vector<FileInfo> data;
  for (const TokenFile& file : files_) {
    data.push_back(file.data);
    total_bytes_ += file.data.size;
    has_urls_ = has_urls_ || IsRemote(file.data.name);
  }
  arguments_ = fmt::format("{}, records={}, {}", DescribeFiles(data), records(),
                           FieldString(schema()->front()));
  if (options_.length) {
    arguments_ += fmt::format(", length={}, overlap={}", *options_.length,
                              options_.overlap);
  }
  OpTraits& traits = ChangeTraits();
  traits.sharding.supported = true;
  traits.order.random_access = true;
  traits.source.data_name = Quote(RedactUrl(data[0].name)) +
                            (data.size() > 1 ? " or the files after it" : "");
  traits.source.content_sample = SampleContents(
      std::ssize(data), [&data](int64_t file) { return data[file]; });
  AnchorNames();
}

void TokenSource::CountDocuments() {
  for (const TokenFile& file : files_) {
    if (!file.has_documents()) {
      FailArgument(
          "{} is one run of {} tokens, and marks no documents. Give {}, to cut "
          "it into windows.",
          Quote(RedactUrl(file.data.name)), file.tokens(), Option("length"));
    }
    firsts_.push_back(records() + file.documents);
  }
}

void TokenSource::CountWindows(int64_t length) {
  const int64_t hop = length - options_.overlap;
  int64_t tokens = 0;
  int64_t in_tails = 0;
  for (const TokenFile& file : files_) {
    int64_t windows =
        file.tokens() < length ? 0 : (file.tokens() - length) / hop + 1;
    const int64_t covered = windows > 0 ? (windows - 1) * hop + length : 0;
    const int64_t tail = file.tokens() - covered;
    if (tail > 0 && options_.tail == Tail::kError) {
      FailAtByte(Code::kDataLoss, file.data, file.OffsetOf(covered),
                 "The last {} tokens fill no window of {}. Set {}, or {}.",
                 tail, length, Option("tail to 'drop'", "tail=drop"),
                 Option("to 'keep'", "tail=keep"));
    }
    if (tail > 0 && options_.tail == Tail::kKeep) {
      ++windows;
    } else if (tail > 0) {
      ++dropped_.tails;
      in_tails += tail;
    }
    tokens += file.tokens();
    firsts_.push_back(records() + windows);
  }
  if (options_.tail || in_tails <= tokens / 100) return;
  const std::string keep = Option("tail='keep'", "tail=keep");
  if (records() == 0) {
    FailArgument(
        "No file has enough tokens for a window of {}: {} has {}. Lower {}, or "
        "give {} for shorter windows.",
        length, Quote(RedactUrl(files_[0].data.name)), files_[0].tokens(),
        Option("length"), keep);
  }
  dropped_.warning = fmt::format(
      "{} of the {} tokens in {}{} lie at a file's end and fill no window of "
      "{}, so they are dropped. Give tail='keep' for shorter windows, or "
      "tail='drop' to accept that.",
      in_tails, tokens, Quote(RedactUrl(files_[0].data.name)),
      files_.size() > 1 ? " and the files after it" : "", length);
}

Field TokenSource::StoredField() const {
  const auto all_agree = [this](auto member) {
    return std::ranges::all_of(files_, [&](const TokenFile& file) {
      return file.*member == files_[0].*member;
    });
  };
  int64_t size = -1;
  if (options_.length) {
    if (options_.tail != Tail::kKeep) size = *options_.length;
  } else if (all_agree(&TokenFile::row_tokens)) {
    size = files_[0].row_tokens.value_or(-1);
  }
  return {"tokens",
          all_agree(&TokenFile::dtype) ? files_[0].dtype : DType::kInt64,
          {size}};
}

// So that a later change of the current folder does no harm.
void TokenSource::AnchorNames() {
  std::error_code ignored;  // Without a current folder, no name is relative.
  const std::string folder =
      JoinPath(std::filesystem::current_path(ignored), "");
  const auto anchor = [&folder](FileInfo& file) {
    if (!file.name.starts_with('/') && !IsRemote(file.name))
      file.name.insert(0, folder);
  };
  for (TokenFile& file : files_) {
    names_.push_back(file.data.name);
    anchor(file.data);
    if (file.index) anchor(file.index->file);
  }
}

std::optional<int64_t> TokenSource::LengthFor(ShardSpec rank) const {
  return ShareOf(records(), rank.rank, rank.world);
}

std::optional<StageState> TokenSource::Merge(
    const std::vector<StageState>& states) const {
  return RecordOrder::Merge(states);
}

Address TokenSource::AddressOf(int64_t record) const {
  const auto first = std::ranges::upper_bound(firsts_, record) - 1;
  return {.origin = this,
          .file = static_cast<int32_t>(first - firsts_.begin()),
          .record = record - *first,
          .offset = record - *first};
}

std::vector<ByteRange> TokenSource::Locate(std::span<const Address> records,
                                           Downloads* downloads,
                                           BufferPool* pool) const {
  std::vector<ByteRange> ranges(records.size());
  std::vector<DocumentQuery> documents;
  for (size_t i = 0; i < records.size(); ++i) {
    const TokenFile& file = files_[records[i].file];
    const int64_t record = records[i].offset;
    ranges[i].file = &file.data;
    if (!options_.length && file.index) {
      documents.push_back({&*file.index, record, &ranges[i]});
      continue;
    }
    const int64_t length =
        options_.length.value_or(file.row_tokens.value_or(0));
    const int64_t first = record * (length - options_.overlap);
    ranges[i].begin = file.OffsetOf(first);
    ranges[i].end = std::min(file.OffsetOf(first + length), file.data.size);
  }
  LocateDocuments(documents, downloads, pool);
  return ranges;
}

RecordPlace TokenSource::PlaceOf(const Address& address) const {
  const ByteRange range = Locate({&address, 1}, nullptr, nullptr)[0];
  return {NameOf(address.file), address.offset, range.error ? -1 : range.begin};
}

constinit const FileFormat kTokenFiles = {
    .name = "tokens",
    .title = "token ids",
    .type = {FileKind::kTokens, "a file of tokens",
             "Read it with read_tokens."},
    .options = "tokens",
    .default_compression = Compression::kNone,
    .open =
        [](const Files& files, const FormatOptions& options,
           const Location& at) {
          if (options.compression != Compression::kAuto &&
              options.compression != Compression::kNone) {
            FailArgument("Files of tokens cannot have a {}. Unpack them first.",
                         Option("compression"));
          }
          ReadTokensOptions tokens = options.tokens;
          tokens.source = options.source;
          return MakeTokens(files, tokens, options.fallback_length, at);
        },
    .list =
        [](const Files& files, const FormatOptions& options) {
          std::vector<FileInfo> data;
          for (ListedTokens& file :
               ListTokenFiles(files, options.source.max_shards))
            data.push_back(std::move(file.data));
          return data;
        }};

}  // namespace internal

Dataset ReadTokens(const Files& files, const ReadTokensOptions& options,
                   const Location& at) {
  return internal::MakeTokens(files, options, std::nullopt, at);
}

}  // namespace pipeline
