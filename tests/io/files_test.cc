// Naming, writing and reading files, whole and damaged.

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "src/io/crc32c.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::array kCodecs = {Compression::kNone, Compression::kGzip,
                                Compression::kZlib, Compression::kZstd};

class FilesTest : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_ / name; }
  const TempFolder& folder() const { return folder_; }

  void Touch(const std::vector<std::string>& names) const {
    for (const std::string& name : names) WriteFile(Path(name), name);
  }

  std::vector<std::string> Expand(const std::string& spec) const {
    std::vector<std::string> names;
    for (const FileInfo& file : ExpandFiles(Path(spec))) {
      names.push_back(file.name.substr(Path("").size()));
    }
    return names;
  }

  Outcome ReadBytes(const std::string& bytes) const {
    std::filesystem::remove(Path("bytes"));
    std::ofstream(Path("bytes"))
        << bytes;  // WriteFile() would wait for the disk.
    return RunPass(ReadTFRecord(Path("bytes")).Batch(3));
  }

  std::string Framed(const std::vector<std::string>& records,
                     Compression codec = Compression::kNone) const {
    WriteRecords(Path("framed"), records, codec);
    return ReadFile(Path("framed"));
  }

 private:
  TempFolder folder_;
};

std::vector<std::string> NoisyRecords(int count, size_t size) {
  std::vector<std::string> records;
  records.reserve(count);
  for (int i = 0; i < count; ++i)
    records.push_back(Noise(size / 2, i) + std::string(size / 2, 'a'));
  return records;
}

bool IsPrefix(const std::vector<std::string>& part,
              const std::vector<std::string>& all) {
  return part.size() <= all.size() &&
         std::equal(part.begin(), part.end(), all.begin());
}

TEST_F(FilesTest, SpecsExpandInOrder) {
  Touch({"b-00001-of-00002", "b-00000-of-00002", "c-00000-of-00001.gz", "r/10",
         "r/09", "r/9", "r/.hidden", "r/sub/x", "odd[1]@2"});
  EXPECT_THAT(Expand("b@2"),
              ElementsAre("b-00000-of-00002", "b-00001-of-00002"));
  EXPECT_EQ(Expand(ShardedFilespec("b", 2)), Expand("b@2"));
  EXPECT_THAT(Expand("c@1.gz"), ElementsAre("c-00000-of-00001.gz"));
  EXPECT_THAT(Expand("r/{09..10}"), ElementsAre("r/09", "r/10"));
  EXPECT_THAT(Expand("r/{10..9}"), ElementsAre("r/10", "r/9"));
  EXPECT_THAT(Expand("r/*"), ElementsAre("r/09", "r/10", "r/9"));
  EXPECT_THAT(Expand("odd[1]@2"), ElementsAre("odd[1]@2"));
}

TEST_F(FilesTest, WhatIsMissingIsNamedBeforeAnyReading) {
  Touch({"d-00000-of-00004", "d-00001-of-00004", "d-00003-of-00004", "n1"});
  const auto missing = [&](const std::string& spec, const std::string& name) {
    return Fails([&] { return ReadTFRecord(Path(spec)); }, Code::kNotFound,
                 {name, "files_test.cc:"});
  };
  EXPECT_TRUE(missing("d@4", "d-00002-of-00004"));
  EXPECT_TRUE(missing(ShardedFilespec("d", 4), "d-00002-of-00004"));
  EXPECT_TRUE(missing("n{1..9000000}", "n2'"));
  EXPECT_TRUE(missing("*.tfrecord", "*.tfrecord"));
  EXPECT_TRUE(missing("plain", "plain"));
  std::filesystem::create_symlink("gone", Path("n2"));
  EXPECT_TRUE(missing("n*", "n2"));
}

TEST_F(FilesTest, SpecsTakeEachFileOnceAndNoStranger) {
  Touch({"g/a.r", "g/x/b.r", "g/x/y/c.r", "g/.h/d.r", "q9", "q10", "q910",
         "b[1]/d-00000-of-00002", "b1/d-00000-of-00002", "b1/d-00001-of-00002",
         "b1/d-00002-of-00002"});
  EXPECT_THAT(Expand("g/**/*.r"), ElementsAre("g/a.r", "g/x/b.r", "g/x/y/c.r"));
  EXPECT_EQ(Expand("g/**"), Expand("g/**/*.r"));
  EXPECT_THAT(Expand("g/**/*/**/*.r"), ElementsAre("g/x/b.r", "g/x/y/c.r"));
  EXPECT_THAT(Expand("q*{9..10}*"), ElementsAre("q9", "q910", "q10"));
  EXPECT_EQ(Expand(ShardedFilespec("b1/d", 2)), Expand("b1/d@2"));
  EXPECT_TRUE(
      Fails([&] { Expand("b[1]/d@2"); }, Code::kNotFound, {"b[1]/d-00001"}));
}

TEST_F(FilesTest, RelativeNamesKeepTheirMeaningAfterAChangeOfFolder) {
  WriteRecords(Path("a/d"), {"a"});
  WriteRecords(Path("b/d"), {"b"});
  const std::filesystem::path home = std::filesystem::current_path();
  std::filesystem::current_path(Path("a"));
  const Dataset dataset = ReadTFRecord("d");
  RecordWriter writer("new");
  std::filesystem::current_path(Path("b"));
  EXPECT_THAT(RunPass(dataset).Strings(), ElementsAre("a"));
  std::filesystem::current_path(home);
  writer.Close();
  EXPECT_THAT(Expand("a/*"), ElementsAre("a/d", "a/new"));
}

TEST_F(FilesTest, WritingKeepsLinksAndPermissions) {
  std::string name;
  while (name.size() < 240) name += "語";
  WriteFile(Path(name), "old");
  chmod(Path(name).c_str(), 0600);
  std::filesystem::create_symlink(name, Path("link"));
  WriteFile(Path("link"), "new");
  EXPECT_EQ(ReadFile(Path(name)), "new");
  EXPECT_EQ(static_cast<int>(std::filesystem::status(Path(name)).permissions()),
            0600);
}

TEST_F(FilesTest, AForkedChildCannotTouchItsParentsWriter) {
  RecordWriter writer(Path("a"));
  writer.Write("parent");
  const pid_t child = fork();
  if (child == 0)
    _exit(Fails([&] { writer.Close(); }, Code::kFailedPrecondition) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  writer.Close();
  EXPECT_THAT(RunPass(ReadTFRecord(Path("a"))).Strings(),
              ElementsAre("parent"));
}

TEST_F(FilesTest, LongTextThatBeginsLikeZlibIsText) {
  for (const char* start : {"(S", "HK", "x^", "8O", "hC", "XG"}) {
    for (const char* rest :
         {"cene one. A room in the castle)", " and so on", "0,1,2"}) {
      std::string text;
      for (int i = 0; i < 900; ++i)
        text.append(start).append(rest).append("\n");
      WriteFile(Path("text"), text);
      EXPECT_EQ(RunPass(ReadLines(Path("text"))).elements.size(), 900)
          << start << rest;
    }
  }
}

TEST_F(FilesTest, OnlyRegularFilesAreData) {
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  EXPECT_TRUE(
      Fails([&] { Expand("pipe"); }, Code::kFailedPrecondition, {"pipe"}));
  EXPECT_TRUE(
      Fails([&] { ReadFile(Path("pipe")); }, Code::kFailedPrecondition));
  EXPECT_TRUE(Fails([&] { Expand(""); }, Code::kFailedPrecondition, {"/*"}));
  EXPECT_TRUE(Fails([] { ExpandFiles(std::vector<std::string>()); },
                    Code::kInvalidArgument));
  EXPECT_TRUE(
      Fails([&] { Expand(std::string("a\0b", 3)); }, Code::kInvalidArgument));
}

TEST_F(FilesTest, AFileAppearsOnlyWhenComplete) {
  {
    RecordWriter abandoned(Path("a"));
    abandoned.Write(Noise(1 << 20));
    abandoned.Write("more");
    EXPECT_TRUE(Fails([&] { Expand("*"); }, Code::kNotFound));
  }
  EXPECT_THAT(folder().List(), IsEmpty());
  RecordWriter writer(Path("a"));
  writer.Close();
  writer.Close();
  EXPECT_THAT(folder().List(), ElementsAre("a"));
  EXPECT_TRUE(Fails([&] { writer.Write("late"); }, Code::kFailedPrecondition));
}

TEST_F(FilesTest, AFailedWriteKeepsTheOldFile) {
  WriteFile(Path("a"), "old");
  RecordWriter writer(Path("a"));
  writer.Write(Noise(5000));
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small = {1000, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto failed =
      Fails([&] { writer.Close(); }, Code::kResourceExhausted, {Path("a")});
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_TRUE(failed);
  EXPECT_TRUE(Fails([&] { writer.Close(); }, Code::kFailedPrecondition));
  EXPECT_EQ(ReadFile(Path("a")), "old");
  EXPECT_THAT(folder().List(), ElementsAre("a"));
}

TEST_F(FilesTest, EveryCodecIsFoundUnderAMisleadingName) {
  std::vector<std::string> records = NoisyRecords(300, 2000);
  for (const size_t size : {0, 32'740, 32'768, 131'072, 3'000'000, 1}) {
    records.push_back(Noise(size));
  }
  for (const Compression codec : kCodecs) {
    const std::string path =
        Path(codec == Compression::kGzip ? "a.zst" : "a.gz");
    WriteRecords(path, records, codec);
    EXPECT_EQ(DetectCompression(path), codec);
    for (const Compression asked : kCodecs) {
      const Outcome outcome =
          RunPass(ReadTFRecord(path, {.compression = asked}));
      EXPECT_TRUE(
          asked == codec
              ? ::testing::AssertionResult(outcome.Strings() == records)
              : IsError(outcome.error, Code::kDataLoss,
                        {"is '" + std::string(CompressionName(codec))}));
    }
    EXPECT_TRUE(RunPass(ReadTFRecord(path)).Strings() == records);
    const Outcome none = ReadBytes(Framed({}, codec));
    EXPECT_TRUE(none.elements.empty() && !none.error);
  }
}

TEST_F(FilesTest, APlainFileMayBeginLikeACodec) {
  for (const size_t size : {559'903, 0x9c78}) {  // 1f 8b 08, and 78 9c.
    const std::vector<std::string> records = {Noise(size)};
    EXPECT_TRUE(ReadBytes(Framed(records)).Strings() == records);
  }
  EXPECT_TRUE(
      IsError(ReadBytes("BZh91AY&SY....").error, Code::kDataLoss, {"bzip2"}));
  EXPECT_TRUE(IsError(ReadBytes("7z\xbc\xaf\x27\x1c....").error,
                      Code::kUnimplemented, {"7z"}));
  EXPECT_TRUE(IsError(ReadBytes("name,age,height\n").error, Code::kDataLoss,
                      {"is text, and not a TFRecord"}));
}

TEST_F(FilesTest, JoinedStreamsAreAllRead) {
  for (const Compression codec : kCodecs) {
    std::string joined;
    std::vector<std::string> records;
    for (size_t size = 0; size < 40; ++size) {
      records.push_back(Noise(size * size * 7));
      joined += Framed({records.back()}, codec);
    }
    const Outcome outcome = ReadBytes(joined);
    EXPECT_TRUE(outcome.Strings() == records && !outcome.error)
        << CompressionName(codec);
  }
}

TEST_F(FilesTest, DamageComesAfterTheGoodRecordsAndNamesItsPlace) {
  const std::vector<std::string> records = NoisyRecords(10, 100);
  constexpr int64_t kFifth = int64_t{4} * 116;
  const std::string whole = Framed(records);
  for (int64_t byte = kFifth; byte < kFifth + 116; ++byte) {
    std::string flipped = whole;
    const std::string cut = flipped.substr(0, std::max(byte, kFifth + 1));
    flipped[byte] ^= 0x10;
    for (const std::string& bytes : {flipped, cut}) {
      const Outcome outcome = ReadBytes(bytes);
      ASSERT_EQ(outcome.Strings(),
                std::vector(records.begin(), records.begin() + 4));
      ASSERT_TRUE(
          IsError(outcome.error, Code::kDataLoss,
                  {Path("bytes"), "record 4 at offset 464", "files_test.cc:"}));
      ASSERT_EQ(outcome.error->place()->offset, kFifth);
    }
  }
}

// How much of a damaged stream the codec's reference decoder can recover.
size_t Recoverable(const std::string& bytes, Compression codec) {
  std::string out(1 << 21, '\0');
  if (codec == Compression::kZstd) {
    const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(
        ZSTD_createDCtx(), ZSTD_freeDCtx);
    ZSTD_outBuffer to = {out.data(), out.size(), 0};
    for (const char& byte : bytes) {
      ZSTD_inBuffer from = {&byte, 1, 0};
      if (ZSTD_isError(ZSTD_decompressStream(context.get(), &to, &from)) != 0)
        break;
    }
    return to.pos;
  }
  z_stream stream{};
  inflateInit2(&stream, 32 + MAX_WBITS);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  while (inflate(&stream, Z_SYNC_FLUSH) == Z_STREAM_END) inflateReset(&stream);
  inflateEnd(&stream);
  return out.size() - stream.avail_out;
}

TEST_F(FilesTest, ACutStreamGivesAllThatCanBeDecoded) {
  for (const Compression codec :
       {Compression::kGzip, Compression::kZlib, Compression::kZstd}) {
    for (const int count : {4, 3000}) {
      const std::vector<std::string> records = NoisyRecords(count, 100);
      const std::string whole = Framed(records, codec);
      const size_t step = count == 4 ? 1 : 7919;
      for (size_t lost = 1; lost < whole.size(); lost += step) {
        const std::string cut = whole.substr(0, whole.size() - lost);
        const Outcome outcome = ReadBytes(cut);
        const std::vector<std::string> got = outcome.Strings();
        SCOPED_TRACE(::testing::Message()
                     << CompressionName(codec) << " " << lost);
        ASSERT_TRUE(IsError(outcome.error, Code::kDataLoss));
        ASSERT_TRUE(IsPrefix(got, records));
        ASSERT_EQ(got.size(), Recoverable(cut, codec) / 116);
        ASSERT_EQ(outcome.error->place()->record, got.size());
      }
    }
  }
}

TEST_F(FilesTest, AFlippedStreamGivesAllThatPrecedesTheFlip) {
  for (const Compression codec :
       {Compression::kGzip, Compression::kZlib, Compression::kZstd}) {
    for (const int count : {4, 600, 3000}) {
      const std::vector<std::string> records = NoisyRecords(count, 100);
      const std::string whole = Framed(records, codec);
      for (size_t at = 0; at < whole.size(); at += 1 + count * count / 2000) {
        std::string bytes = whole;
        bytes[at] ^= 0x24;
        // One wrong byte seldom makes a code impossible, but many do.
        if (at % 2 == 1) bytes.replace(at + 1, 200, Noise(200, at));
        const Outcome outcome = ReadBytes(bytes);
        const std::vector<std::string> got = outcome.Strings();
        SCOPED_TRACE(::testing::Message()
                     << CompressionName(codec) << " " << at);
        // Some bits, such as a gzip header's time, mean nothing.
        ASSERT_TRUE(IsError(outcome.error, Code::kDataLoss) || got == records);
        ASSERT_TRUE(IsPrefix(got, records));
        ASSERT_GE(got.size(), Recoverable(whole.substr(0, at), codec) / 116);
      }
    }
  }
}

// A gzip member that holds `plain`, and then a block of an impossible type.
std::string BrokenMember(const std::string& plain) {
  std::string packed(2 * plain.size() + 100, '\0');
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(plain.data()));
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_SYNC_FLUSH);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out) + std::string(50, '\7');
}

TEST_F(FilesTest, DamageJustBeyondAReadLosesNoDecodedRecord) {
  const std::string broken = BrokenMember(Framed(NoisyRecords(200, 100)));
  for (int good = 2050; good < 2300; good += 40) {
    const Outcome outcome =
        ReadBytes(Framed(NoisyRecords(good, 100), Compression::kGzip) + broken);
    EXPECT_EQ(outcome.Strings().size(), good + 200);
    EXPECT_TRUE(IsError(outcome.error, Code::kDataLoss, {"gzip"}));
  }
}

TEST_F(FilesTest, GarbageAfterAStreamIsDamage) {
  for (const Compression codec : kCodecs) {
    for (const size_t size : {1, 3, 100}) {
      const Outcome outcome =
          ReadBytes(Framed({"a", "b"}, codec) + Noise(size));
      EXPECT_THAT(outcome.Strings(), ElementsAre("a", "b"));
      EXPECT_TRUE(IsError(outcome.error, Code::kDataLoss, {"record 2"}));
    }
  }
}

TEST_F(FilesTest, ALengthThatLiesIsDamageAndNotAnAllocation) {
  for (const uint64_t length : {uint64_t{1} << 50, UINT64_MAX}) {
    std::string header(12, '\0');
    std::memcpy(header.data(), &length, 8);
    const uint32_t checksum = internal::MaskedCrc32c(header.substr(0, 8));
    std::memcpy(&header[8], &checksum, 4);
    std::string packed(100, '\0');
    uLongf size = packed.size();
    compress(reinterpret_cast<Bytef*>(packed.data()), &size,
             reinterpret_cast<const Bytef*>(header.data()), header.size());
    EXPECT_TRUE(IsError(ReadBytes(header).error, Code::kDataLoss));
    // Only decompressing up to the limit could show that it lies.
    EXPECT_TRUE(IsError(ReadBytes(packed.substr(0, size)).error,
                        Code::kResourceExhausted, {"max_record_bytes"}));
    EXPECT_TRUE(IsError(
        RunPass(ReadTFRecord(Path("bytes"),
                             {.source = {.max_record_bytes = INT64_MAX}}))
            .error,
        Code::kDataLoss));
  }
}

TEST_F(FilesTest, AFileThatChangesAfterListingIsAnError) {
  WriteRecords(Path("a"), {"1", "2"});
  const Dataset dataset = ReadTFRecord(Path("a"));
  WriteRecords(Path("a"), {"1"});
  EXPECT_TRUE(IsError(RunPass(dataset).error, Code::kFailedPrecondition,
                      {"17 bytes", "34"}));
  std::filesystem::remove(Path("a"));
  EXPECT_TRUE(IsError(RunPass(dataset).error, Code::kNotFound, {Path("a")}));
}

TEST_F(FilesTest, WholeFilesComeWithTheirNames) {
  std::vector<std::string> names;
  std::vector<std::string> contents;
  for (size_t i = 0; i < 60; ++i) {
    names.push_back(Path("f" + std::to_string(100 + i)));
    contents.push_back(i == 7 ? Framed({"x"}, Compression::kGzip)
                              : Noise(i * i * i * 3));
    WriteFile(names.back(), contents.back());
  }
  const Outcome outcome = RunPass(ReadFiles(Path("f1*")).Batch(8));
  EXPECT_EQ(outcome.Strings(0), names);
  EXPECT_TRUE(outcome.Strings(1) == contents);
  EXPECT_THAT(RunPass(ReadFiles(names[7], {.compression = Compression::kAuto}))
                  .Strings(1),
              ElementsAre(Framed({"x"})));
  WriteFile(Path("text"), "HK is a valid zlib header");
  EXPECT_THAT(
      RunPass(ReadFiles(Path("text"), {.compression = Compression::kAuto}))
          .Strings(1),
      ElementsAre("HK is a valid zlib header"));
}

TEST_F(FilesTest, ReadersCountRecordsAndWorkUnits) {
  WriteRecords(Path("a"), {"1", "2"}, Compression::kZstd);
  WriteRecords(Path("b"), {"3"});
  FIFOQueue names({DType::kString});
  names.EnqueueMany({Tensor::Of(MatchingFiles(Path("?")))});
  names.Close();
  TFRecordReader reader;
  std::string values;
  while (const auto record = reader.Read(names))
    values += record->value.scalar<std::string_view>();
  EXPECT_EQ(values, "123");
  EXPECT_EQ(reader.NumRecordsProduced(), 3);
  EXPECT_EQ(reader.NumWorkUnitsCompleted(), 2);
}

}  // namespace
}  // namespace pipeline::testing
