// GIF, BMP, TIFF and AVIF: our reading of headers, tiles and samples.

#include <gif_lib.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "pipeline/files.h"
#include "pipeline/media_info.h"
#include "src/media/media.h"
#include "tests/fuzz/harness.h"

namespace pipeline::fuzz {
namespace {

void FuzzImages(Input& input) {
  using enum ImageMode;
  const Exact file(input.body());
  const DecodeImageOptions options = {
      .exif = input.OneIn(2),
      .max_pixels = 1 << 14,
      .mode = input.OneOf({kRgb, kGrey, kRgba, kUnchanged})};
  const auto image = internal::OpenImage(file.view(), options);
  const ImageSize size = image->size();
  Attempt([&] {
    Require(options.exif || InspectImage(file.view()).size == size,
            "InspectImage() gives the size");
  });
  const auto pool = std::make_shared<internal::BufferPool>(0);
  const internal::Pixels whole =
      image->Decode(internal::Region::All(size), *pool);
  Require(whole.size == size && whole.channels == image->format().bytes(),
          "the pixels have the size and format that were promised");
  const int64_t top = input.Pick(size.height);
  const int64_t left = input.Pick(size.width);
  const internal::Region corner = {{top, size.height - top},
                                   {left, size.width - left}};
  const internal::Pixels crop =
      internal::OpenImage(file.view(), options)->Decode(corner, *pool);
  for (int64_t y = 0; y < crop.size.height; ++y) {
    Require(std::memcmp(crop.row(y), whole.Part(corner).row(y),
                        crop.row_bytes()) == 0,
            "a crop is a part of the whole image");
  }
}

// Values below 4, so that they fit any palette.
std::string SampleLevels(size_t count) {
  std::string levels(count, 0);
  for (size_t i = 0; i < count; ++i) levels[i] = (i / 3 + i * i / 50) % 4;
  return levels;
}

std::string SampleGif(bool interlaced) {
  GifFileType* gif = EGifOpenFileName(Scratch("gif").c_str(), false, nullptr);
  std::array<GifColorType, 4> colors = {{{1, 2, 3}, {200, 0, 9}}};
  const ColorMapObject palette = {4, 2, false, colors.data()};
  const std::array<uint8_t, 4> transparency = {1, 0, 0, 2};
  EGifPutScreenDesc(gif, 12, 12, 8, 0, &palette);
  for (int frame = 0; frame < 2; ++frame) {
    EGifPutExtension(gif, GRAPHICS_EXT_FUNC_CODE, 4, transparency.data());
    EGifPutImageDesc(gif, 1, 2, 9, 10, interlaced, nullptr);
    EGifPutLine(gif, reinterpret_cast<uint8_t*>(SampleLevels(90).data()), 90);
  }
  EGifCloseFile(gif, nullptr);
  return ReadFile(Scratch("gif"));
}

// Of 4 by 2 pixels. `table` is its palette or its masks.
std::string SampleBmp(int bits, int coding, const std::string& table,
                      const std::string& data) {
  return "BM" + LittleEndian(0, 8) + LittleEndian(54 + table.size(), 4) +
         LittleEndian(40, 4) + LittleEndian(4, 4) + LittleEndian(2, 4) +
         LittleEndian(1, 2) + LittleEndian(bits, 2) + LittleEndian(coding, 4) +
         std::string(20, 0) + table + data;
}

struct TiffSample {
  int photometric;
  int channels;
  int bits;
  int compression;
  bool tiled_planes = false;
};

std::string SampleTiff(const TiffSample& sample) {
  constexpr int kSide = 16;
  TIFF* tiff = TIFFOpen(Scratch("tiff").c_str(), "w");
  const auto set = [tiff](uint32_t tag, auto... values) {
    TIFFSetField(tiff, tag, values...);
  };
  set(TIFFTAG_IMAGEWIDTH, kSide);
  set(TIFFTAG_IMAGELENGTH, kSide);
  set(TIFFTAG_PHOTOMETRIC, sample.photometric);
  set(TIFFTAG_SAMPLESPERPIXEL, sample.channels);
  set(TIFFTAG_BITSPERSAMPLE, sample.bits);
  set(TIFFTAG_SAMPLEFORMAT,
      sample.bits == 32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
  set(TIFFTAG_COMPRESSION, sample.compression);
  set(TIFFTAG_ORIENTATION, ORIENTATION_RIGHTTOP);
  set(TIFFTAG_PLANARCONFIG,
      sample.tiled_planes ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
  const uint16_t alpha = EXTRASAMPLE_ASSOCALPHA;
  if (sample.channels == 2) set(TIFFTAG_EXTRASAMPLES, 1, &alpha);
  const std::array<uint16_t, 16> reds = {0, 9000, 30000};
  if (sample.photometric == PHOTOMETRIC_PALETTE)
    set(TIFFTAG_COLORMAP, reds.data(), reds.data(), reds.data());
  std::string levels = SampleLevels(size_t{kSide} * kSide * 4);
  if (sample.tiled_planes) {
    set(TIFFTAG_TILEWIDTH, kSide);
    set(TIFFTAG_TILELENGTH, kSide);
    for (int plane = 0; plane < sample.channels; ++plane)
      TIFFWriteEncodedTile(tiff, plane, levels.data(), TIFFTileSize(tiff));
  } else {
    set(TIFFTAG_ROWSPERSTRIP, kSide);
    TIFFWriteEncodedStrip(tiff, 0, levels.data(), TIFFStripSize(tiff));
  }
  TIFFClose(tiff);
  return ReadFile(Scratch("tiff"));
}

// A grid of two tiles, each with itself as its alpha.
std::string SampleAvif() {
  using namespace std::string_literals;  // NOLINT: for NULs.
  // A ramp of 16 by 16 pixels, as Pillow encodes it.
  const std::string frame =
      "\x12\x00\x0a\x09\x18\x0c\xff\xda\x20\x21\xa0\xd0\x80\x32\x1c\x1c\x47"
      "\x87\x85\xdd\xd3\x4d\x34\xc2\xc5\x00\x00\x75\x79\x93\x76\xbd\x03\xdc"
      "\xf3\x54\x6d\x3d\xd4\x1e\x78\x1e\xe4"s;
  const auto number = [](uint64_t value, size_t bytes) {
    std::string text = LittleEndian(value, bytes);
    std::ranges::reverse(text);
    return text;
  };
  const auto box = [&](const char* type, const std::string& contents) {
    return number(8 + contents.size(), 4) + type + contents;
  };
  const std::string version = number(0, 4);
  const auto size = [&](int width, int height) {
    return box("ispe", version + number(width, 4) + number(height, 4));
  };
  const auto extent = [&](int id, int offset, size_t bytes) {
    return number(id, 2) + "\0\1\0\0\0\1"s + number(offset, 2) +
           number(bytes, 2);
  };
  const std::string properties =
      size(29, 15) + box("colr", "nclx\0\1\0\1\0\1\0"s) + box("irot", "\1") +
      size(16, 16) +
      box("auxC", version + "urn:mpeg:mpegB:cicp:systems:auxiliary:alpha");
  const std::string meta =
      box("pitm", version + "\0\1"s) +
      box("iinf", version + "\0\2"s + box("infe", "\2\0\0\0\0\1\0\0grid"s) +
                      box("infe", "\2\0\0\0\0\2\0\0av01"s)) +
      box("iloc", "\1\0\0\0\x22\0\0\2"s + extent(1, 0, 8) +
                      extent(2, 8, frame.size())) +
      box("iref", version + box("dimg", "\0\1\0\2\0\2\0\2"s) +
                      box("auxl", "\0\2\0\1\0\2"s)) +
      box("iprp",
          box("ipco", properties) +
              box("ipma", version + number(2, 4) + "\0\1\3\1\2\3\0\2\2\4\5"s)) +
      box("idat", "\0\0\0\1"s + number(29, 2) + number(15, 2) + frame);
  return box("ftyp", "avif" + version) + box("meta", version + meta);
}

Strings SampleImages() {
  const std::string masks =
      LittleEndian(0xf800, 4) + LittleEndian(0x7e0, 4) + LittleEndian(0x1f, 4);
  const std::string runs("\4\x12\0\0\0\3\x01\x20\0\2\1\0\0\1", 14);
  Strings images = {
      SampleGif(false),
      SampleGif(true),
      SampleBmp(24, 0, "", SampleLevels(24)),
      SampleBmp(1, 0, SampleLevels(8), SampleLevels(8)),
      SampleBmp(16, 3, masks, SampleLevels(16)),
      SampleBmp(4, 2, SampleLevels(16), runs),
      SampleTiff({PHOTOMETRIC_MINISWHITE, 1, 1, COMPRESSION_CCITTFAX4}),
      SampleTiff({PHOTOMETRIC_MINISBLACK, 2, 16, COMPRESSION_LZW, true}),
      SampleTiff({PHOTOMETRIC_MINISBLACK, 1, 32, COMPRESSION_ADOBE_DEFLATE}),
      SampleTiff({PHOTOMETRIC_PALETTE, 1, 4, COMPRESSION_NONE}),
      SampleTiff({PHOTOMETRIC_RGB, 3, 8, COMPRESSION_JPEG}),
      SampleTiff({PHOTOMETRIC_YCBCR, 3, 8, COMPRESSION_PACKBITS}),
      SampleTiff({PHOTOMETRIC_SEPARATED, 4, 8, COMPRESSION_ZSTD, true}),
      SampleAvif()};
  // A seed that is refused would lead nowhere, so this throws for one.
  const auto pool = std::make_shared<internal::BufferPool>(0);
  for (const std::string& bytes : images) {
    const auto image =
        internal::OpenImage(bytes, {.mode = ImageMode::kUnchanged});
    image->Decode(internal::Region::All(image->size()), *pool);
  }
  return images;
}

const Registration kImagesTarget({"images", FuzzImages, SampleImages});

}  // namespace
}  // namespace pipeline::fuzz
