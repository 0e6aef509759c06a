// Huffman decoding is most of libjpeg's work, and a crop spares none of it
// above its last row. This replaces that one module for an ordinary baseline
// file. It decodes faster, and skips the blocks outside the crop several codes
// at a time. The coefficients are the same. docs/performance.md has the gain.

#ifndef PIPELINE_MEDIA_JPEG_SCAN_H_
#define PIPELINE_MEDIA_JPEG_SCAN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string_view>
#include <vector>

// It needs <cstdio>.
#include <jpeglib.h>

#include "kernels/resize.h"
#include "src/data/buffer_pool.h"
#include "src/media/huffman.h"

namespace pipeline::internal {

class JpegScan {
 public:
  using ReadMcu = boolean (*)(j_decompress_ptr, JBLOCKROW*);

  // Call it right after jpeg_start_decompress(), for a file of one scan.
  // libjpeg will then call `read`, which must call Read(). Returns null if
  // libjpeg must decode the file itself, as when it is cut short.
  static std::unique_ptr<JpegScan> TakeOver(jpeg_decompress_struct& info,
                                            Interval columns, ReadMcu read,
                                            BufferPool& pool);

  // Decodes the next MCU (minimum coded unit), or skips it if `blocks` is null.
  // Returns false if the data is damaged.
  bool Read(JBLOCKROW* blocks);

 private:
  using Tables = std::array<std::shared_ptr<const HuffmanTable>,
                            size_t{2} * NUM_HUFF_TBLS>;

  bool Unstuff(std::string_view bytes, BufferPool& pool);
  void MakeTables(const jpeg_decompress_struct& info);

  Buffer buffer_;
  BitCursor bits_;
  std::vector<size_t> ends_;  // Of each restart interval, in bits.
  size_t interval_ = 0;
  int64_t mcus_per_interval_ = 0;
  int64_t mcus_left_ = 0;  // In this interval.

  int64_t mcus_per_row_ = 0;
  int64_t column_ = 0;
  Interval wanted_;  // Columns of MCUs.

  Tables tables_;
  std::vector<BlockCode> codes_;  // One per block of an MCU.
  std::array<int16_t, MAX_COMPS_IN_SCAN> last_dc_{};
};

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_JPEG_SCAN_H_
