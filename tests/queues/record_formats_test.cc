// Lines, fixed-length records, and every reader's state in mid-file.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "pipeline/files.h"
#include "pipeline/loader.h"
#include "pipeline/reader.h"
#include "pipeline/tfrecord.h"
#include "src/io/compression/codec.h"
#include "tests/queues/helpers.h"

namespace pipeline::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Strings = std::vector<std::string>;

constexpr std::array kCodecs = {Compression::kNone, Compression::kGzip,
                                Compression::kZlib, Compression::kZstd};

// In frames of `frame` bytes, where the codec has them.
std::string Compress(std::string_view bytes, Compression codec,
                     size_t frame = 50'000) {
  const auto encoder = internal::MakeEncoder(codec);
  if (!encoder) return std::string(bytes);
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += frame) {
    encoder->Encode(bytes.substr(at, frame), at + frame >= bytes.size(), out);
  }
  return out;
}

Queue Names(const Strings& names) {
  FIFOQueue queue({DType::kString});
  queue.EnqueueMany({Tensor::Of(names)});
  queue.Close();
  return queue;
}

// Appends, so that what precedes an error can be seen.
void Load(const Dataset& dataset, Strings& values) {
  for (Element& record : Loader(dataset))
    values.push_back(Text(record["value"]));
}

Strings Load(const Dataset& dataset) {
  Strings values;
  Load(dataset, values);
  return values;
}

// "key=value", with the key's folder left out.
Strings Drain(Reader reader, const Queue& names) {
  Strings records;
  while (const auto record = reader.Read(names)) {
    const std::string key = Text(record->key);
    records.push_back(key.substr(key.rfind('/') + 1) + "=" +
                      Text(record->value));
  }
  return records;
}

using Lines = FolderTest;
using FixedLength = FolderTest;
using ReaderState = FolderTest;

TEST_F(Lines, ReaderKeepsEveryByteButTheEnding) {
  const Strings files = {Write("a", "\xef\xbb\xbfx\r\n\na\rb\nc\r\r\nlast\r"),
                         Write("empty", ""), Write("b", "y\n\r")};
  EXPECT_THAT(Drain(TextLineReader(), Names(files)),
              ElementsAre("a:1=\xef\xbb\xbfx", "a:2=", "a:3=a\rb", "a:4=c\r",
                          "a:5=last", "b:1=y"));
}

TEST_F(Lines, ReaderSkipsEachFilesHeader) {
  const Strings files = {Write("a", "h\nh\n1\n"), Write("short", "h"),
                         Write("b", "h\nh\n2")};
  EXPECT_THAT(
      Drain(TextLineReader(TextLineReader::SkipHeaderLines(2)), Names(files)),
      ElementsAre("a:3=1", "b:3=2"));
  EXPECT_TRUE(Fails([] { TextLineReader({.skip_header_lines = -1}); },
                    Code::kInvalidArgument, {"skip_header_lines is -1"}));
}

TEST_F(Lines, SourceReadsEveryWayOfSavingAlike) {
  const Strings lines = {"HK first", "", "caf\xc3\xa9", "a\0b"s, "last"};
  for (const std::string mark : {"", "\xef\xbb\xbf"}) {
    for (const std::string ending : {"\n", "\r\n", "\r"}) {
      std::string text = mark;
      for (const std::string& line : lines) text += line + ending;
      for (const size_t cut : {size_t{0}, ending.size()}) {
        for (const Compression codec : kCodecs) {
          const std::string file = Write(
              "f.txt", Compress(text.substr(0, text.size() - cut), codec, 2));
          EXPECT_EQ(Load(ReadLines(file)), lines);
        }
      }
    }
  }
  EXPECT_THAT(Load(ReadLines(Write("mark", "\xef\xbb\xbf"))), IsEmpty());
}

TEST_F(Lines, EndingsAndLongLinesCrossBuffers) {
  // Whatever a buffer's size, one shift puts its end between a CR and its LF.
  for (const size_t shift : {0, 1, 2}) {
    Strings lines(100'000, "x");
    lines.front() = std::string(shift, 'y');
    lines.back() = std::string(3'000'000, 'z');
    std::string text;
    for (const std::string& line : lines) text += line + "\r\n";
    size_t row = 0;
    for (Element& batch : Loader(ReadLines(Write("f", text)).Batch(4096))) {
      for (const std::string_view line :
           batch["value"].flat<std::string_view>()) {
        ASSERT_TRUE(line == lines.at(row++)) << row;
      }
    }
    EXPECT_EQ(row, lines.size());
  }
}

TEST_F(Lines, SourceConvertsWideEncodings) {
  const std::vector<std::pair<std::string, Strings>> cases = {
      {"\xff\xfex\0\n\0"s, {"x"}},
      {"\xfe\xff\0x\0\n"s, {"x"}},
      {"\xff\xfe\0\0x\0\0\0"s, {"x"}},
      {"\0\0\xfe\xff\0\0\0x"s, {"x"}}};
  for (const auto& [bytes, lines] : cases) {
    for (const Compression codec : {Compression::kNone, Compression::kGzip}) {
      EXPECT_EQ(Load(ReadLines(Write("wide", Compress(bytes, codec)))), lines);
    }
  }
}

TEST_F(Lines, SourceNeedsTheEncodingOfUnmarkedWideText) {
  const std::string file = Write("wide", "x\0y\0\n\0"s);
  EXPECT_TRUE(Fails([&] { Load(ReadLines(file)); }, Code::kInvalidArgument,
                    {"encoding="}));
  EXPECT_THAT(Load(ReadLines(file, {.encoding = "UTF-16LE"})),
              ElementsAre("xy"));
}

TEST_F(Lines, SourceNamesACodecThatWasLeftOn) {
  const std::string file = Write("f", Compress("a\n", Compression::kGzip));
  EXPECT_TRUE(
      Fails([&] { Load(ReadLines(file, {.compression = Compression::kNone})); },
            Code::kDataLoss, {"gzip"}));
}

TEST_F(Lines, WholeLinesPrecedeACut) {
  for (const std::string text : {"a\nb\n", "a\rb\r", "a\nb\npart"}) {
    std::string bytes = Compress(text, Compression::kGzip);
    bytes.resize(bytes.size() - 4);
    Strings lines;
    EXPECT_TRUE(Fails([&] { Load(ReadLines(Write("cut", bytes)), lines); },
                      Code::kDataLoss, {"cut short"}));
    EXPECT_THAT(lines, ElementsAre("a", "b"));
  }
}

TEST_F(FixedLength, ReaderFollowsTheLayout) {
  for (const Compression codec : kCodecs) {
    const Strings files = {Write("f", Compress("abcdefghijkl", codec))};
    const auto attrs = FixedLengthRecordReader::Encoding(codec);
    EXPECT_THAT(Drain(FixedLengthRecordReader(5, attrs), Names(files)),
                ElementsAre("f:0=abcde", "f:1=fghij"));
    EXPECT_THAT(Drain(FixedLengthRecordReader(
                          4, attrs.HeaderBytes(1).FooterBytes(2).HopBytes(3)),
                      Names(files)),
                ElementsAre("f:0=bcde", "f:1=efgh"));
    EXPECT_THAT(
        Drain(FixedLengthRecordReader(2, attrs.HeaderBytes(1).HopBytes(5)),
              Names(files)),
        ElementsAre("f:0=bc", "f:1=gh"));
  }
}

TEST_F(FixedLength, ImpossibleSizesAreRefused) {
  EXPECT_TRUE(Fails([] { FixedLengthRecordReader(0); }, Code::kInvalidArgument,
                    {"record_bytes is 0"}));
  EXPECT_TRUE(Fails([] { FixedLengthRecordReader(1, {.hop_bytes = -1}); },
                    Code::kInvalidArgument, {"hop_bytes is -1"}));
  EXPECT_TRUE(Fails(
      [&] { return ReadFixedLength(Write("f", "a"), 1, {.footer_bytes = -2}); },
      Code::kInvalidArgument, {"footer_bytes is -2"}));
}

TEST_F(FixedLength, AShortHeaderIsNotTheEndOfInput) {
  const Queue names = Names({Write("short", "a"), Write("f", "hhxy")});
  FixedLengthRecordReader reader(2, {.header_bytes = 2});
  EXPECT_TRUE(Fails([&] { reader.Read(names); }, Code::kDataLoss,
                    {"1 bytes into a header of 2"}));
  EXPECT_THAT(Drain(reader, names), ElementsAre("f:0=xy"));
}

TEST_F(FixedLength, ARecordPrecedesACutInTheGapAfterIt) {
  std::string bytes = Compress("ab...cd.", Compression::kGzip);
  bytes.resize(bytes.size() - 4);
  const Queue names = Names({Write("cut", bytes)});
  FixedLengthRecordReader reader(
      2, {.hop_bytes = 5, .encoding = Compression::kGzip});
  EXPECT_EQ(reader.ReadUpTo(names, 9)->value, Tensor::Of(Strings{"ab", "cd"}));
  EXPECT_TRUE(
      Fails([&] { reader.Read(names); }, Code::kDataLoss, {"cut short"}));
}

TEST_F(FixedLength, SourceReportsOrDropsARemainder) {
  const std::string file = Write("f", "\x1f\x8b\x08xyz!");
  Strings records;
  EXPECT_TRUE(Fails([&] { Load(ReadFixedLength(file, 3), records); },
                    Code::kDataLoss, {"1 bytes are left over"}));
  EXPECT_THAT(records, ElementsAre("\x1f\x8b\x08", "xyz"));
  EXPECT_EQ(Load(ReadFixedLength(file, 3, {.remainder = Remainder::kDrop})),
            records);
  EXPECT_THAT(
      Load(ReadFixedLength(file, 3, {.header_bytes = 3, .footer_bytes = 1})),
      ElementsAre("xyz"));
  EXPECT_TRUE(
      Fails([&] { Load(ReadFixedLength(file, 3, {.footer_bytes = 8})); },
            Code::kDataLoss, {"into a footer"}));
}

using WholeFiles = FolderTest;

TEST_F(WholeFiles, ValuesOutliveLaterReadsAndTheReader) {
  Strings contents;
  Strings files;
  for (const size_t size : {0, 1, 100, 9'000, 20'000, 20'000, 0, 300'000, 5}) {
    contents.push_back(Noise(size, files.size()));
    files.push_back(Write(std::to_string(files.size()), contents.back()));
  }
  Tuple values;
  {
    const Queue names = Names(files);
    WholeFileReader reader;
    while (const auto file = reader.Read(names)) values.push_back(file->value);
  }
  Strings read;
  for (const Tensor& value : values) read.push_back(Text(value));
  EXPECT_TRUE(read == contents);
}

// Saves after various counts of records, and continues in a new reader.
void ExpectResumes(const std::function<Reader()>& make, const Strings& files,
                   size_t records) {
  const Strings all = Drain(make(), Names(files));
  ASSERT_EQ(all.size(), records);
  for (const size_t count : {size_t{0}, size_t{1}, records / 2 - 1, records / 2,
                             records * 7 / 8, records}) {
    const Queue names = Names(files);
    Reader first = make();
    for (size_t i = 0; i < count; ++i) first.Read(names);
    Reader second = make();
    second.RestoreState(first.SerializeState());
    EXPECT_EQ(second.SerializeState(), first.SerializeState());
    EXPECT_EQ(Drain(second, names), Strings(all.begin() + count, all.end()));
    EXPECT_EQ(second.NumRecordsProduced(), std::ssize(all));
    EXPECT_EQ(second.NumWorkUnitsCompleted(), std::ssize(files));
  }
}

TEST_F(ReaderState, EveryReaderContinuesWhereItWas) {
  constexpr size_t kCount = 400;
  Strings records;
  std::string text;
  for (size_t i = 0; i < kCount; ++i) {
    records.push_back(std::to_string(1000 + i) +
                      std::string(995, 'a' + i % 26));
    text += records.back() + "\n";
  }
  const Strings plain = {Write("a", text), Write("b", text)};
  ExpectResumes([] { return IdentityReader(); }, plain, 2);
  ExpectResumes([] { return WholeFileReader(); }, plain, 2);
  ExpectResumes([] { return TextLineReader(); }, plain, 2 * kCount);
  ExpectResumes([] { return TextLineReader({.skip_header_lines = 3}); }, plain,
                2 * (kCount - 3));
  for (const Compression codec : kCodecs) {
    SCOPED_TRACE(CompressionName(codec));
    const std::string fixed = Write("fixed", Compress(text, codec));
    for (const int64_t hop : {0, 500, 2000}) {
      const auto attrs =
          FixedLengthRecordReader::Encoding(codec).HeaderBytes(1000).HopBytes(
              hop);
      const size_t count = (kCount - 2) * 1000 / (hop > 0 ? hop : 1000) + 1;
      ExpectResumes([&] { return FixedLengthRecordReader(1000, attrs); },
                    {fixed, fixed}, 2 * count);
    }
    RecordWriter writer(Path("records"), codec);
    for (const std::string& record : records) writer.Write(record);
    writer.Close();
    ExpectResumes([] { return TFRecordReader(); },
                  {Path("records"), Path("records")}, 2 * kCount);
  }
}

TEST_F(ReaderState, APositionUnderOtherSettingsIsRefused) {
  FixedLengthRecordReader reader(2);
  reader.Read(Names({Write("f", "abcdef")}));
  EXPECT_TRUE(Fails(
      [&] { FixedLengthRecordReader(3).RestoreState(reader.SerializeState()); },
      Code::kInvalidArgument, {"record_bytes=2"}));
}

TEST_F(ReaderState, ALoaderOfLinesContinuesAtEveryLine) {
  const Strings lines = {"a", "", "b", "c"};
  for (const Compression codec : kCodecs) {
    const Dataset dataset = ReadLines(Write("f", Compress("\xef\xbb\xbf"
                                                          "a\r\n\rb\r\nc",
                                                          codec, 3)));
    Loader first(dataset);
    first.StartPass();
    for (auto next = lines.begin(); next != lines.end(); ++next) {
      Loader second(dataset);
      second.RestoreState(first.SaveState());
      Strings rest;
      for (Element& record : second) rest.push_back(Text(record["value"]));
      EXPECT_EQ(rest, Strings(next, lines.end()));
      first.Next();
    }
  }
}

}  // namespace
}  // namespace pipeline::testing
