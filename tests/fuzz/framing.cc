// Cutting files into records, each against a plain second implementation.

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "src/formats/fixed_length/fixed_length.h"
#include "src/formats/json/json_framing.h"
#include "src/formats/lines/lines.h"
#include "src/formats/tfrecord/tfrecord.h"
#include "src/io/compression/codec.h"
#include "src/io/crc32c.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

using internal::kTFRecordFooter;
using internal::kTFRecordHeader;
using internal::Simd;
using std::string_literals::operator""s;

std::string ChecksumOf(std::string_view bytes) {
  const uint32_t crc = internal::MaskedCrc32c(bytes, Simd::kPortable);
  Require(crc == internal::MaskedCrc32c(bytes), "CRC-32C is the same in SIMD");
  return LittleEndian(crc, 4);
}

// With `mend`, it makes the checksums right, so that mutations get past them.
Reading WalkTFRecords(std::string& file, bool mend) {
  const auto checks = [&](size_t at, size_t size) {
    const std::string crc = ChecksumOf(std::string_view{file}.substr(at, size));
    if (mend) file.replace(at + size, crc.size(), crc);
    return file.compare(at + size, crc.size(), crc) == 0;
  };
  Reading reading;
  size_t at = 0;
  while (file.size() - at >= kTFRecordHeader && checks(at, 8)) {
    uint64_t length = 0;
    std::memcpy(&length, &file[at], sizeof length);
    const size_t left = file.size() - at - kTFRecordHeader;
    if (length > left || left - length < kTFRecordFooter ||
        !checks(at + kTFRecordHeader, length))
      break;
    reading.rows.push_back(file.substr(at + kTFRecordHeader, length));
    at += kTFRecordHeader + length + kTFRecordFooter;
  }
  if (at < file.size()) reading.error.emplace(Code::kDataLoss, "");
  return reading;
}

void FuzzTFRecord(Input& input) {
  input.Stretch();
  std::string& file = input.body();
  WalkTFRecords(file, true);
  input.Damage(file);
  const Reading expected = WalkTFRecords(file, false);
  const Reading got = CheckFormat(internal::TFRecordFormat(), file,
                                  Compression::kNone, false, input);
  Require(got.gave_up || (got.rows == expected.rows &&
                          got.error.has_value() == expected.error.has_value()),
          "every good record comes, and then any damage");
}

const Registration kTFRecordTarget(
    {"tfrecord", FuzzTFRecord, [] {
       return Strings{Framed({"one", "", "three", std::string(300, 'x')}),
                      Framed({"12345678", "12345678", "end"}),
                      Framed({"a", Framed({"inner", "records"}), "z"})};
     }});

void FuzzLines(Input& input) {
  input.Stretch();
  const std::string& text = input.body();
  const size_t kind = input.Pick(4);
  const auto format =
      kind < 2
          ? std::make_shared<internal::LinesFormat>(kind == 0 ? "" : "utf-8")
      : kind == 2 ? internal::TextLineFormat(input.Pick(3))
                  : internal::JsonLinesFormat(input.OneOf<std::string>(
                        {"", "cp1252", "shift_jis", "utf-16", "iso-2022-jp",
                         "cp1258", "gb18030", "utf-7"}));
  const Reading got =
      CheckFormat(format, text, Compression::kNone, true, input);
  const bool plain =
      text.find('\0') == text.npos && text.find_first_of("\xef\xfe\xff") != 0;
  if (kind >= 2 || !plain || !got.whole()) return;
  Strings expected;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    expected.push_back(text.substr(at, end - at));
    at = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  Require(got.rows == expected, "lines end at LF, CRLF and CR");
}

const Registration kLinesTarget(
    {"lines", FuzzLines, [] {
       return Strings{
           "one\ntwo\r\n\r\nthree\rand a line that is longer than a vector\n",
           "\xef\xbb\xbf caf\xc3\xa9\n \t\nlast",
           "\xff\xfeo\0n\0\n\0\x3d\xd8\0\xde"s,
           "\0\0\0g\0\0\0\n\0\0\0h\0\0\0\n"s, "\x1b$B$3$s\x1b(B\n\x82\xa0\n"};
     }});

void FuzzFixedLength(Input& input) {
  input.Stretch();
  const std::string& file = input.body();
  const auto size = [&]() -> int64_t {
    const size_t choice = input.Pick(32);
    return choice < 30 ? choice : (int64_t{1} << 60) + choice - 30;
  };
  internal::FixedLayout layout = {std::max<int64_t>(size(), 1), size(), size(),
                                  input.OneIn(2) ? size() : 0};
  // Only a Reader has a hop, and it neither cuts a file nor minds a remainder.
  const bool hops = layout.hop_bytes > 0;
  layout.drop_remainder = hops || input.OneIn(2);
  Input plainest("");
  const auto format = internal::FixedLengthFormat(layout);
  const Reading got = CheckFormat(format, file, Compression::kNone, !hops,
                                  hops ? plainest : input);
  Strings expected;
  for (__int128_t at = layout.header_bytes;
       at + layout.record_bytes + layout.footer_bytes <= std::ssize(file);
       at += hops ? layout.hop_bytes : layout.record_bytes) {
    expected.push_back(file.substr(at, layout.record_bytes));
  }
  Require(got.gave_up || got.rows == expected, "records lie where they should");
  Require(format->RecordsIn(std::ssize(file)) == std::ssize(expected),
          "the size tells the number of records");
}

const Registration kFixedLengthTarget(
    {"fixed_length", FuzzFixedLength, [] {
       const std::string letters = "abcdefghijklmnopqrstuvwxyz0123456789";
       return Strings{"", letters, letters + letters + letters};
     }});

std::string Compress(Compression codec, std::string_view text, size_t frame) {
  const auto encoder = internal::MakeEncoder(codec);
  std::string file;
  for (size_t at = 0; at == 0 || at < text.size(); at += frame) {
    encoder->Encode(text.substr(at, frame), at + frame >= text.size(), file);
  }
  return file;
}

// What zlib makes of gzip members or zlib streams, if they are whole and small.
std::optional<std::string> Inflate(std::string file, Compression codec) {
  std::string text(size_t{64} << 10, 0);
  z_stream stream{};
  inflateInit2(&stream, MAX_WBITS + (codec == Compression::kGzip ? 16 : 0));
  stream.next_in = reinterpret_cast<Bytef*>(file.data());
  stream.avail_in = file.size();
  stream.next_out = reinterpret_cast<Bytef*>(text.data());
  stream.avail_out = text.size();
  bool whole = true;
  while (whole && stream.avail_in > 0) {
    whole = inflate(&stream, Z_FINISH) == Z_STREAM_END;
    inflateReset(&stream);
  }
  text.resize(text.size() - stream.avail_out);
  inflateEnd(&stream);
  return whole ? std::optional(text) : std::nullopt;
}

// The body is a compressed file, or else what to compress.
void FuzzCompressed(Input& input) {
  input.Stretch();
  std::string file = input.body();
  std::optional<std::string> expected;
  Compression codec = file.starts_with('\x1f') ? Compression::kGzip
                      : file.starts_with('x')  ? Compression::kZlib
                                               : Compression::kAuto;
  if (input.OneIn(4)) {
    codec = input.OneOf(
        {Compression::kGzip, Compression::kZlib, Compression::kZstd});
    expected = file;
    file = Compress(codec, file, file.size() / 8 + 1 + input.Pick(256));
    if (input.Damage(file)) expected.reset();
  }
  if (!expected && codec != Compression::kAuto && codec != Compression::kZstd)
    expected = Inflate(file, codec);

  constexpr size_t kRecord = 7;
  const Reading got =
      CheckFormat(internal::FixedLengthFormat({.record_bytes = kRecord}), file,
                  codec, false, input);
  if (!expected || got.gave_up) return;
  if (got.error) Broken("a sound stream is read", got.error->what());
  std::string text;
  for (const std::string& row : got.rows) text += row;
  Require(text == expected->substr(0, expected->size() / kRecord * kRecord),
          "decompression gives what was compressed");
}

const Registration kCompressedTarget(
    {"compressed", FuzzCompressed, [] {
       std::string text;
       for (int i = 0; i < 60; ++i)
         text += std::to_string(i * i) + " squares\n";
       const std::string gzip = Compress(Compression::kGzip, "header", 100);
       return Strings{
           Compress(Compression::kGzip, text, 400),
           Compress(Compression::kZlib, text, 400), gzip + std::string(20, 0),
           Compress(Compression::kZstd, text, 400),
           // With a gzip header's optional parts, and after a skippable frame.
           gzip.substr(0, 3) + "\x1c" + gzip.substr(4, 6) +
               "\2\0xyname\0note\0"s + gzip.substr(10),
           "\x50\x2a\x4d\x18\1\0\0\0!"s +
               Compress(Compression::kZstd, text, 900)};
     }});

}  // namespace
}  // namespace pipeline::fuzz
