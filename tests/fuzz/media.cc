// Arrays, images and audio. The codec libraries are not instrumented, so this
// is about our Huffman and FLAC decoders, and our reading of containers and
// EXIF.

#include <ogg/ogg.h>
#include <png.h>
#include <sndfile.h>
#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

// It needs <cstdio>.
#include <jpeglib.h>

#include "src/base/fail.h"
#include "src/base/random.h"
#include "src/media/audio/audio_reader.h"
#include "src/media/bytes.h"
#include "src/media/image_formats.h"
#include "src/media/npy.h"
#include "tests/fuzz/reading.h"

namespace pipeline::fuzz {
namespace {

using internal::NumberAt;
using internal::Region;

constexpr int64_t kMaxPixels = 1 << 18;

void FuzzNpy(Input& input) {
  std::string& file = input.body();
  if (const size_t end = file.find('\n', 10); end < 1000 && !input.OneIn(4)) {
    file.replace(8, 2, LittleEndian(end - (file[6] == 1 ? 9 : 11), 2));
  }
  const Exact bytes(file);
  const auto array = internal::NpyArray::Parse(bytes.view());
  std::vector<char> native(array.data.size());
  array.ToNative(native.data());
  Require(std::is_permutation(native.begin(), native.end(), array.data.begin()),
          "reordering keeps the bytes");
  if (!input.OneIn(4)) return;
  Dataset arrays =
      FromArrays({{"x", Tensor::Of(Strings{file, file})}}).DecodeNpy("x");
  const std::string row = std::string(native.begin(), native.end()) + '\x1f';
  Require(ReadDataset(arrays).rows == Strings{row, row},
          "DecodeNpy() gives the array");
  ReadDataset(arrays.Batch(2));
}

const Registration kNpyTarget(
    {"npy", FuzzNpy, [] {
       const auto npy = [](char version, const std::string& header,
                           size_t bytes) {
         return std::string("\x93NUMPY") + version + '\0' +
                LittleEndian(header.size() + 1, version == 1 ? 2 : 4) + header +
                "\n" + std::string("\1\0\1\1\0\0\1\0abcdefghijklmnop", bytes);
       };
       return Strings{
           npy(1, "{'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }",
               24),
           npy(2, "{'descr': '>f2', 'fortran_order': True, 'shape': (2L,3,2)}",
               24),
           npy(3, R"({"shape": (), "descr": "|b1", "fortran_order": False})",
               1),
           npy(1, "{'descr':'u8','fortran_order':True,'shape':(0,4000000000)}",
               0)};
     }});

std::string BytesOf(const internal::Pixels& pixels) {
  std::string bytes;
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    bytes.append(reinterpret_cast<char*>(pixels.row(y)), pixels.row_bytes());
  }
  return bytes;
}

Region PickRegion(ImageSize size, Input& input) {
  const auto interval = [&](int64_t side) -> internal::Interval {
    const int64_t begin = input.Pick(side);
    return {begin,
            side - begin - static_cast<int64_t>(input.Pick(side - begin))};
  };
  return {interval(size.height), interval(size.width)};
}

void FuzzJpeg(Input& input) {
  // Short files are left to libjpeg, but what follows the image counts too.
  const Exact file(input.body() + std::string(input.OneIn(8) ? 0 : 2048, 0));
  const ImageSize size =
      internal::OpenImage(file.view(), {.max_pixels = kMaxPixels})->size();
  if (!file.view().starts_with('\xff')) return;
  const Region region = PickRegion(size, input);
  const auto pool = std::make_shared<internal::BufferPool>(0);
  const auto decode = [&](bool own_scan, const Region& part) {
    std::optional<internal::Pixels> pixels;
    Attempt([&] {
      pixels = internal::OpenJpeg(file.view(), own_scan)->Decode(part, *pool);
    });
    return pixels;
  };
  // libjpeg's fast path takes a bad code for a zero, so ours may refuse more.
  const auto ours = decode(true, region);
  const auto theirs = decode(false, region);
  if (!ours) return;
  Require(theirs.has_value(), "we refuse what libjpeg refuses");
  Require(BytesOf(*ours) == BytesOf(*theirs), "our pixels are libjpeg's");
  const auto whole = decode(true, Region::All(size));
  Require(!whole || BytesOf(whole->Part(region)) == BytesOf(*ours),
          "a crop is a part of the whole image");
}

constexpr int kSampleSide = 40;

std::vector<uint8_t> SamplePixels() {
  std::vector<uint8_t> pixels(size_t{kSampleSide} * kSampleSide * 4);
  for (size_t i = 0; i < pixels.size(); ++i) {
    pixels[i] = i / 24 + internal::RandomBelow(0, i, i % 700 < 90 ? 256 : 2);
  }
  return pixels;
}

std::string SampleJpeg(J_COLOR_SPACE space, int components,
                       void (*adjust)(jpeg_compress_struct&)) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  uint8_t* data = nullptr;
  unsigned long size = 0;  // NOLINT: as libjpeg has it.
  jpeg_mem_dest(&info, &data, &size);
  info.image_width = info.image_height = kSampleSide;
  info.input_components = components;
  info.in_color_space = space;
  jpeg_set_defaults(&info);
  adjust(info);
  jpeg_start_compress(&info, TRUE);
  std::vector<uint8_t> pixels = SamplePixels();
  for (int y = 0; y < kSampleSide; ++y) {
    JSAMPROW row = &pixels[y * kSampleSide * components];
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(data), size);
  std::free(data);
  return file;
}

const Registration kJpegTarget(
    {"jpeg", FuzzJpeg, [] {
       Require(internal::JpegScanWorks(), "our decoder is in use");
       using Info = jpeg_compress_struct;
       return Strings{
           SampleJpeg(JCS_RGB, 3, [](Info&) {}),
           SampleJpeg(JCS_RGB, 3, [](Info& i) { i.restart_interval = 2; }),
           SampleJpeg(JCS_RGB, 3,
                      [](Info& i) { i.comp_info[0].v_samp_factor = 1; }),
           SampleJpeg(JCS_RGB, 3, [](Info& i) { jpeg_simple_progression(&i); }),
           SampleJpeg(JCS_CMYK, 4, [](Info& i) { i.optimize_coding = TRUE; }),
           SampleJpeg(JCS_GRAYSCALE, 1,
                      [](Info& i) { jpeg_set_quality(&i, 100, TRUE); })};
     }});

std::string BigEndian(uint64_t number, size_t bytes) {
  std::string text = LittleEndian(number, bytes);
  std::reverse(text.begin(), text.end());
  return text;
}

// So that mutations get past the checksums of PNG's chunks and Ogg's pages.
void MendContainer(std::string& file) {
  auto* data = reinterpret_cast<uint8_t*>(file.data());
  for (size_t at = 8; file.starts_with("\x89PNG");) {
    const size_t size = NumberAt(file, at, 4, internal::ByteOrder::kBig) + 4;
    if (at + size + 8 > file.size()) break;
    BigEndian(crc32(0, data + at + 4, size), 4).copy(&file[at + size + 4], 4);
    at += size + 8;
  }
  for (size_t at = 0; file.starts_with("OggS");) {
    const size_t header = 27 + NumberAt(file, at + 26, 1);
    size_t body = 0;
    for (size_t i = 27; i < header; ++i) body += NumberAt(file, at + i, 1);
    if (at + header + body > file.size()) break;
    ogg_page page = {data + at, static_cast<int>(header), data + at + header,
                     static_cast<int>(body)};
    ogg_page_checksum_set(&page);
    at += header + body;
  }
}

void FuzzContainers(Input& input) {
  if (!input.OneIn(8)) MendContainer(input.body());
  const Exact file(input.body());
  const auto pool = std::make_shared<internal::BufferPool>(0);
  Attempt([&] {
    const auto reader = internal::OpenAudio(file.view());
    // For half of the files, a span that needs a seek.
    const int64_t begin = file.view().size() % 2 * 70;
    const internal::Samples audio =
        internal::ReadSamples(*reader, begin, INT64_MAX, 1 << 18, *pool);
    Require(audio.frames * reader->format().channels * sizeof(float) <=
                audio.floats.capacity,
            "the samples lie in their buffer");
  });
  const DecodeImageOptions options = {.exif = true, .max_pixels = kMaxPixels};
  const auto image = internal::OpenImage(file.view(), options);
  const Region region = PickRegion(image->size(), input);
  const internal::Pixels whole =
      image->Decode(Region::All(image->size()), *pool);
  Require(
      BytesOf(whole.Part(region)) ==
          BytesOf(
              internal::OpenImage(file.view(), options)->Decode(region, *pool)),
      "a crop is a part of the upright image");
}

std::string SampleAudio(int format) {
  SF_INFO info{};
  info.samplerate = 8000;
  info.channels = 2;
  info.format = format;
  SNDFILE* file = sf_open(Scratch("audio").c_str(), SFM_WRITE, &info);
  const std::vector<uint8_t> noise = SamplePixels();
  const std::vector<int16_t> samples(noise.begin(), noise.begin() + 200);
  sf_write_short(file, samples.data(), std::ssize(samples));
  sf_close(file);
  return ReadFile(Scratch("audio"));
}

Strings SampleContainers() {
  constexpr int kSide = 9;
  const auto exif = [](auto number, const char* order, int orientation) {
    return order + number(42, 2) + number(8, 4) + number(1, 2) +
           number(0x112, 2) + number(3, 2) + number(1, 4) +
           number(orientation, 2) + number(0, 6);
  };
  const std::vector<uint8_t> pixels = SamplePixels();

  const std::string tags =
      std::string("Exif\0\0", 6) + exif(BigEndian, "MM", 6);
  std::string jpeg = SampleJpeg(JCS_GRAYSCALE, 1, [](jpeg_compress_struct&) {});
  jpeg.insert(2, "\xff\xe1" + BigEndian(tags.size() + 2, 2) + tags);

  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.width = kSide;
  header.height = kSide - 2;
  header.format = PNG_FORMAT_RGBA;
  std::string png(1000, 0);
  size_t size = png.size();
  png_image_write_to_memory(&header, png.data(), &size, 0, pixels.data(), 0,
                            nullptr);
  png.resize(size);
  const std::string turn = exif(LittleEndian, "II", 7);
  png.insert(size - 12, BigEndian(turn.size(), 4) + "eXIf" + turn + "CRC!");

  uint8_t* data = nullptr;
  size = WebPEncodeLosslessRGB(pixels.data(), kSide, kSide, kSide * 3, &data);
  const std::string chunks = "WEBPVP8X" + LittleEndian(10, 4) +
                             LittleEndian(8, 4) + LittleEndian(kSide - 1, 3) +
                             LittleEndian(kSide - 1, 3) +
                             std::string(data + 12, data + size) + "EXIF" +
                             LittleEndian(turn.size(), 4) + turn;
  WebPFree(data);

  const auto audio = [](int container, int encoding) {
    return SampleAudio(container | encoding);
  };
  return {jpeg,
          png,
          "RIFF" + LittleEndian(chunks.size(), 4) + chunks,
          audio(SF_FORMAT_WAV, SF_FORMAT_PCM_16),
          audio(SF_FORMAT_RF64, SF_FORMAT_FLOAT),
          std::string("ID3\4\0\0\0\0\0\1!", 11) +
              audio(SF_FORMAT_FLAC, SF_FORMAT_PCM_16),
          audio(SF_FORMAT_MPEG, SF_FORMAT_MPEG_LAYER_III),
          std::string("ID3\4\0\0\0\0\0\1!", 11) +
              audio(SF_FORMAT_MPEG, SF_FORMAT_MPEG_LAYER_III) + "TAG" +
              std::string(125, ' '),
          audio(SF_FORMAT_AIFF, SF_FORMAT_PCM_24),
          audio(SF_FORMAT_CAF, SF_FORMAT_PCM_16),
          audio(SF_FORMAT_W64, SF_FORMAT_PCM_16),
          audio(SF_FORMAT_AU, SF_FORMAT_ULAW),
          audio(SF_FORMAT_NIST, SF_FORMAT_PCM_16),
          audio(SF_FORMAT_OGG, SF_FORMAT_OPUS)};
}

const Registration kContainersTarget({"containers", FuzzContainers,
                                      SampleContainers});

}  // namespace
}  // namespace pipeline::fuzz
