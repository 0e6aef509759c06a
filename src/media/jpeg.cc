// libjpeg fills what is missing with grey and only warns, so the warnings that
// mean lost pixels are errors here.

#include <algorithm>
#include <array>
#include <cstdio>
#include <new>
#include <vector>

// These need <cstdio>, and this order.
#include <jpeglib.h>
// clang-format off
#include <jerror.h>
// clang-format on

#include "src/media/bytes.h"
#include "src/media/image_formats.h"
#include "src/media/jpeg_scan.h"

namespace pipeline::internal {
namespace {

// Whether the marker can end a scan: it is no restart, stuffed zero or fill.
bool EndsJpegScan(int marker) {
  return marker != 0 && marker != 0xff &&
         (marker < JPEG_RST0 || marker > JPEG_RST0 + 7);
}

// Adobe stores the inks inverted, and every writer has followed.
void InksToRgb(const uint8_t* inks, size_t count, uint8_t* rgb) {
  for (size_t i = 0; i < count; ++i, inks += 4) {
    for (int ink = 0; ink < 3; ++ink)
      *rgb++ = (inks[ink] * inks[3] + 127) / 255;
  }
}

class JpegImage : public StoredImage {
 public:
  JpegImage(std::string_view bytes, bool own_scan)
      : bytes_(bytes), own_scan_(own_scan) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(Of(info).jump_, 1);
    };
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && Of(info).WarningIsFatal()) info->err->error_exit(info);
    };
  }
  JpegImage(const JpegImage&) = delete;
  JpegImage& operator=(const JpegImage&) = delete;
  ~JpegImage() override { jpeg_destroy_decompress(&info_); }

  void ReadHeader() {
    Call([this] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(bytes_.data()),
                   bytes_.size());
      jpeg_read_header(&info_, TRUE);
      one_scan_ = jpeg_has_multiple_scans(&info_) == FALSE;
    });
  }

  ImageSize size() const override {
    return {info_.image_height, info_.image_width};
  }

  bool IsGrey() const override { return info_.num_components == 1; }

  StoredMode stored_mode() const override {
    if (IsGrey()) return {"L"};
    return {info_.num_components == 4 ? "CMYK" : "RGB"};
  }

  int Orientation() const override {
    constexpr uint64_t kStartOfScan = 0xda;
    for (uint64_t at = 2; NumberAt(bytes_, at, 1) == 0xff;) {
      const uint64_t marker = NumberAt(bytes_, at + 1, 1);
      if (marker == kStartOfScan) break;
      const uint64_t size = NumberAt(bytes_, at + 2, 2, ByteOrder::kBig);
      const std::string_view contents =
          BytesAt(BytesAt(bytes_, at + 2, size), 2);
      if (marker == JPEG_APP0 + 1 && contents.starts_with("Exif"))
        return ExifOrientation(contents);
      at += marker == 0xff ? 1 : 2 + size;
    }
    return 1;
  }

  // A Huffman code takes at least a bit per block.
  bool Plausible() const override {
    uint64_t blocks = 0;
    for (int i = 0; i < info_.num_components; ++i) {
      const jpeg_component_info& component = info_.comp_info[i];
      blocks +=
          uint64_t{component.width_in_blocks} * component.height_in_blocks;
    }
    return info_.arith_code != FALSE || blocks / 8 <= bytes_.size();
  }

  Pixels Decode(const Region& region, BufferPool& pool) override {
    // Chroma is interpolated, and libjpeg takes a crop's edge for the image's.
    constexpr int64_t kMargin = 4;
    JDIMENSION left = std::max<int64_t>(region.columns.begin - kMargin, 0);
    JDIMENSION width =
        std::min(region.columns.end() + kMargin, size().width) - left;
    const bool inks = info_.num_components == 4;
    info_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    info_.do_block_smoothing = FALSE;  // It would differ at a crop's edges.
    Call([&] {
      jpeg_start_decompress(&info_);
      jpeg_crop_scanline(&info_, &left, &width);  // Widens it to whole blocks.
    });
    if (one_scan_ && own_scan_)
      scan_ = JpegScan::TakeOver(info_, {left, width}, &ReadMcu, pool);

    const Pixels pixels = Pixels::Allocate({region.rows.size, width}, 3, pool);
    std::vector<uint8_t> line(size_t{width} * 4);
    Call([&] {
      if (region.rows.begin > 0) jpeg_skip_scanlines(&info_, region.rows.begin);
      for (int64_t y = 0; y < region.rows.size;) {
        y += inks ? ReadInks(line.data(), pixels.row(y)) : ReadRows(pixels, y);
      }
    });
    if (one_scan_ && !scan_) CheckEnd(line.data());
    return pixels.Part({{0, region.rows.size},
                        {region.columns.begin - left, region.columns.size}});
  }

 private:
  static JpegImage& Of(j_common_ptr info) {
    return *static_cast<JpegImage*>(info->client_data);
  }

  static boolean ReadMcu(j_decompress_ptr info, JBLOCKROW* blocks) {
    JpegImage& self = *static_cast<JpegImage*>(info->client_data);
    if (self.scan_->Read(blocks)) return TRUE;
    self.errors_.msg_code = JWRN_HUFF_BAD_CODE;
    std::longjmp(self.jump_, 1);
  }

  bool WarningIsFatal() {
    switch (errors_.msg_code) {
      case JWRN_JPEG_EOF:
        // Only the end marker may be missing. If a Huffman-coded scan lacks
        // more, another warning follows.
        ran_out_ = true;
        return !one_scan_ || info_.arith_code != FALSE;
      case JWRN_ADOBE_XFORM:
      case JWRN_BOGUS_ICC:
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return false;
      default:
        return true;
    }
  }

  void Call(const std::function<void()>& work) {
    if (RunOrJump(jump_, work)) return;
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (ran_out_) FailImage("JPEG", kImageCutShort);
    if (errors_.msg_code == JWRN_HUFF_BAD_CODE ||
        errors_.msg_code == JWRN_HIT_MARKER)
      FailImage("JPEG", "its data is damaged");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_),
                           message.data());
    FailImage("JPEG", message.data());
  }

  // These two return how many rows they read.
  int64_t ReadRows(const Pixels& pixels, int64_t top) {
    std::array<JSAMPROW, 16> rows{};
    const auto count = std::min<int64_t>(rows.size(), pixels.size.height - top);
    for (int64_t i = 0; i < count; ++i) rows[i] = pixels.row(top + i);
    return jpeg_read_scanlines(&info_, rows.data(), count);
  }
  int64_t ReadInks(uint8_t* line, uint8_t* rgb) {
    const int64_t count = jpeg_read_scanlines(&info_, &line, 1);
    InksToRgb(line, info_.output_width, rgb);
    return count;
  }

  bool MarkerAhead() const {
    if (ran_out_) return false;  // libjpeg has made one up.
    if (EndsJpegScan(info_.unread_marker)) return true;
    const std::string_view rest =
        bytes_.substr(bytes_.size() - info_.src->bytes_in_buffer);
    for (size_t at = rest.find('\xff'); at != rest.npos;
         at = rest.find('\xff', at + 1)) {
      if (EndsJpegScan(static_cast<int>(NumberAt(rest, at + 1, 1))))
        return true;
    }
    return false;
  }

  // A file that is cut short is an error wherever the crop lies. Without an end
  // marker, it is whole only if its last pixel comes from its last bytes: zeros
  // in place of the rest would decode without complaint.
  void CheckEnd(uint8_t* line) {
    if (MarkerAhead()) return;
    Call([&] {
      const JDIMENSION left = info_.output_height - info_.output_scanline;
      // Skipping them all would decode nothing.
      if (left > 1) jpeg_skip_scanlines(&info_, left - 1);
      if (left > 0) jpeg_read_scanlines(&info_, &line, 1);
    });
    if (info_.src->bytes_in_buffer > 1) FailImage("JPEG", kImageCutShort);
  }

  std::string_view bytes_;
  bool own_scan_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf jump_{};
  std::unique_ptr<JpegScan> scan_;
  bool one_scan_ = false;
  bool ran_out_ = false;
};

}  // namespace

std::unique_ptr<StoredImage> OpenJpeg(std::string_view bytes, bool own_scan) {
  auto image = std::make_unique<JpegImage>(bytes, own_scan);
  image->ReadHeader();
  return image;
}

}  // namespace pipeline::internal
