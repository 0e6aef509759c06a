#include "pipeline/tfrecord.h"

#include <bit>

#include "pipeline/dataset.h"
#include "pipeline/internal/call_reader.h"
#include "src/base/bytes.h"
#include "src/base/fail.h"
#include "src/formats/registry/registry.h"
#include "src/formats/tfrecord/tfrecord.h"
#include "src/io/crc32c.h"
#include "src/io/file.h"
#include "src/io/wrong_file.h"
#include "src/readers/source.h"

namespace pipeline {
namespace internal {
namespace {

static_assert(std::endian::native == std::endian::little);

// The length that a record's header begins with.
uint64_t PayloadLength(std::string_view header) {
  return LoadUnaligned<uint64_t>(header.data());
}

// A length below 2^40, and its checksum.
bool BeginsTFRecord(std::string_view head) {
  return head.size() >= kTFRecordHeader && PayloadLength(head) >> 40 == 0 &&
         MaskedCrc32c(head.substr(0, 8)) == LoadUnaligned<uint32_t>(&head[8]);
}

// The first record may be the damaged one.
bool HoldsTFRecordHeader(std::string_view head) {
  for (; !head.empty(); head.remove_prefix(1)) {
    if (BeginsTFRecord(head)) return true;
  }
  return false;
}

class TFRecord : public SizedFormat {
 public:
  std::string Name() const override { return "TFRecord"; }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    std::string_view bytes = in.Peek(kTFRecordHeader);
    if (bytes.empty()) return std::nullopt;
    if (bytes.size() < kTFRecordHeader || !IsPlain(bytes)) {
      const std::string cause =
          bytes.size() < kTFRecordHeader
              ? "The file ends inside a record's header."
              : "The checksum of the record's length does not match.";
      Fail(Code::kDataLoss, "{}",
           in.offset() > 0
               ? cause
               : ExplainBadStart(in, kTFRecordFiles.type.title,
                                 cause + " Is this a TFRecord file?"));
    }
    const size_t length = std::min(PayloadLength(bytes), SIZE_MAX / 2);
    const size_t total = kTFRecordHeader + length + kTFRecordFooter;
    bytes = in.Peek(total);
    if (bytes.size() < total) {
      Fail(Code::kDataLoss, "The file ends {} bytes into a record of {} bytes.",
           bytes.size(), total);
    }
    const std::string_view payload(bytes.data() + kTFRecordHeader, length);
    if (!IsFollowedByItsChecksum(payload)) {
      Fail(Code::kDataLoss, "The checksum of the record does not match.");
    }
    in.Skip(total);
    return payload;
  }

  std::optional<size_t> PeekSize(ByteReader& in) const override {
    const std::string_view header = in.Peek(kTFRecordHeader);
    if (!IsPlain(header)) return std::nullopt;
    return PayloadLength(header);
  }
  size_t FramingBytes() const override {
    return kTFRecordHeader + kTFRecordFooter;
  }

  bool SkipDamage(ByteReader& in) const override {
    if (const std::string_view header = in.Peek(kTFRecordHeader);
        IsPlain(header)) {
      const size_t length = std::min(PayloadLength(header), SIZE_MAX / 4);
      const size_t total = kTFRecordHeader + length + kTFRecordFooter;
      // If bytes went missing, the next record begins sooner than it says.
      if (in.Peek(total + kTFRecordHeader).size() == total ||
          (in.buffered() > total && IsPlain(in.Peek(0).substr(total)))) {
        in.Skip(total);
        return true;
      }
    }
    const int64_t payload = in.offset() + static_cast<int64_t>(kTFRecordHeader);
    while (in.Skip(1) == 1 && !BeginsRecord(in, in.offset() == payload)) {
    }
    return true;
  }

  bool CanSplit() const override { return true; }
  void Synchronize(ByteReader& in) const override {
    while (true) {
      const std::string_view bytes = in.Peek(kTFRecordHeader);
      if (bytes.size() < kTFRecordHeader) break;
      // A length ends in three zeros, so any other byte rules out three places.
      size_t at = 0;
      while (at + kTFRecordHeader <= bytes.size() &&
             !IsLikelyHeader(bytes.substr(at))) {
        at += bytes[at + 7] != 0 ? 3 : 1;
      }
      in.Skip(at);
      if (at + kTFRecordHeader > bytes.size()) continue;
      if (BeginsChain(in)) return;
      in.Skip(1);
    }
    in.Skip(in.buffered());
  }

  std::string Key(const std::string& file, int64_t /*record*/,
                  int64_t offset) const override {
    return fmt::format("{}:{}", file, offset);
  }

  bool IsPlain(std::string_view head) const override {
    return head.size() >= kTFRecordHeader &&
           IsFollowedByItsChecksum(head.substr(0, sizeof(uint64_t)));
  }

  bool AllowsAnyBytes() const override { return false; }

 private:
  // A payload of 8 bytes, with its checksum, looks like a header too. But what
  // follows it is the file's end or a header, which seldom begins a payload.
  bool BeginsRecord(ByteReader& in, bool at_payload) const {
    constexpr size_t kMaxToCheck = size_t{64} << 20;
    if (!IsPlain(in.Peek(kTFRecordHeader))) return false;
    std::string_view bytes = in.Peek(2 * kTFRecordHeader);
    const std::string_view rest = bytes.substr(kTFRecordHeader);
    if (!rest.empty() && !IsPlain(rest)) return true;
    const auto length = PayloadLength(bytes);
    if (at_payload || length > kMaxToCheck) return false;
    const size_t total = kTFRecordHeader + length + kTFRecordFooter;
    bytes = in.Peek(total);
    return bytes.size() >= total &&
           IsFollowedByItsChecksum(bytes.substr(kTFRecordHeader, length));
  }

  bool IsLikelyHeader(std::string_view bytes) const {
    return PayloadLength(bytes) >> 40 == 0 && IsPlain(bytes);
  }

  // Whether the next few records are sound. That rules out a TFRecord file
  // stored inside a payload, whose records run into that payload's checksum.
  bool BeginsChain(ByteReader& in) const {
    constexpr size_t kReach = size_t{2} << 10;
    const size_t max_bytes = kReach + 2 * kTFRecordHeader;
    const std::string_view bytes = in.Peek(max_bytes).substr(0, max_bytes);
    for (size_t at = 0; at < bytes.size();) {
      const std::string_view rest = bytes.substr(at);
      if (!IsPlain(rest)) return false;
      const uint64_t length = PayloadLength(rest);
      const std::string_view payload = rest.substr(kTFRecordHeader);
      if (length > kReach ||
          at + kTFRecordHeader + length + kTFRecordFooter > kReach) {
        // With a header after it, this may be a payload of 8 bytes.
        return length == sizeof length ||
               (!payload.empty() && !IsPlain(payload));
      }
      if (payload.size() < length + kTFRecordFooter ||
          !IsFollowedByItsChecksum(payload.substr(0, length))) {
        return false;
      }
      at += kTFRecordHeader + length + kTFRecordFooter;
    }
    return true;
  }

  bool IsFollowedByItsChecksum(std::string_view bytes) const {
    return MaskedCrc32c(bytes, simd_) ==
           LoadUnaligned<uint32_t>(bytes.data() + bytes.size());
  }

  Simd simd_ = SimdLevel();
};

const Factory kReadTfrecordFactory("read_tfrecord", [](CallReader& call) {
  const auto options = call.SourceOptions<ReadOptions>();
  return ReadTFRecord(call.files(), options, call.at());
});

}  // namespace

std::shared_ptr<const Format> TFRecordFormat() {
  return std::make_shared<TFRecord>();
}

constinit const FileFormat kTFRecordFiles = {
    .name = "tfrecord",
    .title = "TFRecord",
    .type = {FileKind::kTFRecord, "a TFRecord file",
             "Read it with read_tfrecord."},
    .extensions = "tfrecord tfrecords tfrec tfr",
    .has_signature = BeginsTFRecord,
    .resembles = HoldsTFRecordHeader,
    .records = RecordKind::kSerialized,
    .open = [](const Files& files, const FormatOptions& options,
               const Location& at) {
      return ReadTFRecord(files, {options.compression, options.source}, at);
    }};

}  // namespace internal

Dataset ReadTFRecord(const Files& files, const ReadOptions& options,
                     const Location& at) {
  return ReadRecords(files, internal::TFRecordFormat(), options, at);
}

Compression DetectCompression(const std::string& path) {
  return CompressionOf({path, internal::kUnknownSize},
                       internal::kTFRecordFiles);
}

}  // namespace pipeline
