// Tells which format some files have, from their first bytes and their names.

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <optional>

#include "src/base/fail.h"
#include "src/formats/lines/lines.h"
#include "src/formats/registry/registry.h"
#include "src/formats/tfrecord/tfrecord.h"
#include "src/formats/tokens/token_file.h"
#include "src/io/stream.h"

namespace pipeline {
namespace internal {
namespace {

// Tells a Stream that the bytes may be anything. It frames no records.
class UnknownFormat : public Format {
 public:
  std::string Name() const override { return "Unknown"; }
  std::optional<std::string_view> Next(ByteReader& /*in*/) const override {
    return std::nullopt;
  }
  // A record's length can begin with the same bytes as a codec's signature.
  bool IsPlain(std::string_view head) const override {
    return kTFRecordFiles.has_signature(head);
  }
};

// The file's first bytes, decompressed, up to any damage. Throws if not even
// one can be read.
std::string HeadOf(const FileInfo& file, const FormatOptions& options,
                   const Format& format = UnknownFormat()) {
  constexpr size_t kProbedBytes = size_t{64} << 10;
  const auto pool = std::make_shared<BufferPool>(0);
  std::string head;
  try {
    Stream stream(
        file,
        {options.compression,
         {.max_window_bytes = options.source.max_window_bytes, .sniff = false}},
        format, {}, *pool);
    stream.ReadHead(kProbedBytes, head);
  } catch (const Error& error) {
    FailInFile(file.name, error);
  }
  return head;
}

// Null if no format reads such a file.
const FileFormat* FormatOfType(const FileType& type) {
  using enum FileKind;
  if (type.kind == kUnknown) return nullptr;
  if (type.kind == kWebPage) return &kLineFiles;
  if (type.kind == kTokens) return &kTokenFiles;
  if (type.kind == kImage || type.kind == kAudio || type.kind == kVideo ||
      type.kind == kArray)
    return &kWholeFiles;
  for (const FileFormat* format : kFileFormats) {
    if (format->type.title == type.title) return format;
  }
  return nullptr;
}

const FileFormat* FormatOfName(const FileInfo& file) {
  return FormatOfType(TypeOfName(file.name));
}

// Null if there is no telling. A name counts for more than the mere look of
// text, so that an error page saved as "train.tfrecord" does not pass as lines.
const FileFormat* Classify(const FileInfo& file, std::string head,
                           const FormatOptions& options) {
  FileType type = SniffFile(head);
  const FileFormat* format =
      type.sure && !type.is_text() ? FormatOfType(type) : nullptr;
  if (format == nullptr)
    format = FindFormat(&FileFormat::resembles, head, /*is_text=*/false);
  if (format != nullptr) return format;

  // Names such as .csv and .txt are loosely used, so a signature overrules
  // them.
  const FileFormat* named = FormatOfName(file);
  const bool loosely_named =
      named == nullptr ||
      (named->type.is_text() && named->has_signature == nullptr);
  if (head.empty() || !loosely_named) return named;
  if (head.find('\0') != head.npos) {  // It may be UTF-16 or UTF-32.
    try {
      head = HeadOf(file, options, LinesFormat(options.encoding));
    } catch (const Error&) {
      return named;  // Reading it gives the same error.
    }
    if (head.find('\0') != head.npos) return named;
    type = SniffFile(head);
  }
  format = type.is_text() ? FormatOfType(type) : nullptr;
  if (format != nullptr && format->has_signature != nullptr) return format;
  return named != nullptr
             ? named
             : FindFormat(&FileFormat::resembles, head, /*is_text=*/true);
}

// What the names alone say of a folder, or null. A few probes could all meet
// the labels that lie between images, or the logs and papers beside a table.
const FileFormat* FormatOfFolder(const std::vector<FileInfo>& files) {
  const auto is_media = [](const FileInfo& file) {
    return FormatOfName(file) == &kWholeFiles;
  };
  if (4 * std::ranges::count_if(files, is_media) >= std::ssize(files))
    return &kWholeFiles;
  for (const FileFormat* format : kFileFormats) {
    const auto has_usual_extension = [format](const FileInfo& file) {
      return Extension(file.name) ==
             format->extensions.substr(0, format->extensions.find(' '));
    };
    if (format->claims_folder &&
        std::ranges::any_of(files, has_usual_extension))
      return format;
  }
  return nullptr;
}

[[noreturn]] void FailUndetected(const FileInfo& file,
                                 const FormatOptions& options) {
  const FileType type = TypeOfContents(file, options);
  FailArgument(
      "{} Give {}, {} for records of one length, {} for bare token ids, or {} "
      "for text.",
      type.kind != FileKind::kUnknown && type.sure
          ? fmt::format("{} is {}, which is no format of records.",
                        Quote(file.name), type.title)
          : fmt::format(
                "Neither the content nor the name of {} tells its format.",
                Quote(file.name)),
      Option("format"), Option("record_bytes"), Option("dtype"),
      Option("encoding"));
}

// Each of a few files, spread over the list, has a vote. None of `files` is
// empty.
DetectedFormat VoteOnFormat(const std::vector<const FileInfo*>& files,
                            bool in_folder, const FormatOptions& options) {
  constexpr size_t kProbedFiles = 5;
  const size_t count = std::min(files.size(), kProbedFiles);
  std::vector<const FileFormat*> votes;
  std::exception_ptr unreadable;
  bool any_bytes = false;
  for (size_t i = 0; i < count; ++i) {
    const FileInfo& file = *files[i * files.size() / count];
    std::string head;
    try {
      head = HeadOf(file, options);
    } catch (const Error&) {
      if (!unreadable) unreadable = std::current_exception();
    }
    any_bytes = any_bytes || !head.empty();
    const FileFormat* format = Classify(file, std::move(head), options);
    if (in_folder && (format == nullptr || format == &kLineFiles)) {
      format = &kWholeFiles;
    } else if ((format == &kLineFiles || format == &kCsvFiles) &&
               Extension(file.name) == "json") {
      format = &kJsonFiles;  // Its lines are no records.
    }
    if (format == nullptr) continue;
    if (in_folder && format->claims_folder) return {format};
    votes.push_back(format);
  }
  if (votes.empty()) {
    if (unreadable) std::rethrow_exception(unreadable);
    if (any_bytes) FailUndetected(*files[0], options);
    return {&kTFRecordFiles};
  }
  const auto votes_for = [&votes](const FileFormat* format) {
    return std::ranges::count(votes, format);
  };
  const FileFormat* winner = std::ranges::max(kFileFormats, {}, votes_for);
  return {winner, votes_for(winner) == std::ssize(votes)};
}

}  // namespace
}  // namespace internal

DetectedFormat DetectFormat(const std::vector<FileInfo>& files, bool in_folder,
                            const FormatOptions& options) {
  if (files.empty()) internal::FailArgument("The list of files is empty.");
  if (const FileFormat* format =
          in_folder ? internal::FormatOfFolder(files) : nullptr)
    return {format};
  if (internal::HasMegatronPair(files)) return {&internal::kTokenFiles};
  std::vector<const FileInfo*> filled;
  for (const FileInfo& file : files) {
    if (file.size > 0) filled.push_back(&file);
  }
  if (!filled.empty())
    return internal::VoteOnFormat(filled, in_folder, options);
  if (const FileFormat* named = internal::FormatOfName(files[0]))
    return {named};
  return {in_folder ? &internal::kWholeFiles : &internal::kTFRecordFiles};
}

FileType TypeOfContents(const FileInfo& file, const FormatOptions& options) {
  return SniffFile(internal::HeadOf(file, options));
}

Compression CompressionOf(const FileInfo& file, const FileFormat& format) {
  std::array<char, internal::kHeadBytes> buffer{};
  const std::string_view head(buffer.data(),
                              internal::InputFile(file).ReadAt(0, buffer));
  // Unlike a TFRecord file, text can begin as a zlib stream does.
  const std::shared_ptr<const Format> framing =
      &format == &internal::kTFRecordFiles
          ? internal::TFRecordFormat()
          : std::make_shared<internal::UnknownFormat>();
  try {
    return internal::ChooseCompression(Compression::kAuto, head,
                                       SniffFile(head), *framing);
  } catch (const Error& error) {
    internal::FailInFile(file.name, error);
  }
}

}  // namespace pipeline
