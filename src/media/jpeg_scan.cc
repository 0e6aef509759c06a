#include "src/media/jpeg_scan.h"

#include <cstring>

// The header that describes libjpeg's modules, which not every system installs.
// A later major version may change them.
#if defined(LIBJPEG_TURBO_VERSION_NUMBER) && \
    LIBJPEG_TURBO_VERSION_NUMBER < 4000000 && __has_include(<jpegint.h>)
#define INFEED_HAS_JPEG_MODULES
#include <jpegint.h>
#endif

namespace pipeline::internal {
namespace {

JpegScan::ReadMcu* EntropyDecoderOf([[maybe_unused]] j_decompress_ptr info) {
#ifdef INFEED_HAS_JPEG_MODULES
  return &info->entropy->decode_mcu;
#else
  return nullptr;
#endif
}

}  // namespace

std::unique_ptr<JpegScan> JpegScan::TakeOver(jpeg_decompress_struct& info,
                                             Interval columns, ReadMcu read,
                                             BufferPool& pool) {
  constexpr size_t kWorthTheTables = 2048;
  const std::string_view bytes(
      reinterpret_cast<const char*>(info.src->next_input_byte),
      info.src->bytes_in_buffer);
  ReadMcu* decoder = EntropyDecoderOf(&info);
  if (decoder == nullptr || info.arith_code != FALSE ||
      bytes.size() < kWorthTheTables)
    return nullptr;

  auto scan = std::make_unique<JpegScan>();
  const int64_t mcus = int64_t{info.MCUs_per_row} * info.MCU_rows_in_scan;
  const int64_t each = info.restart_interval > 0 ? info.restart_interval : mcus;
  if (!scan->Unstuff(bytes, pool) ||
      static_cast<int64_t>(scan->ends_.size()) != (mcus + each - 1) / each) {
    return nullptr;
  }
  scan->mcus_per_interval_ = scan->mcus_left_ = each;
  scan->mcus_per_row_ = info.MCUs_per_row;
  const int64_t width =
      DCTSIZE * (info.comps_in_scan > 1 ? info.max_h_samp_factor : 1);
  const int64_t first = columns.begin / width;
  scan->wanted_ = {first, (columns.end() + width - 1) / width - first};
  scan->MakeTables(info);
  *decoder = read;
  return scan;
}

// Copies the scan without its stuffed zeros and restart markers. False unless
// those are in order, and the end of the image follows.
bool JpegScan::Unstuff(std::string_view bytes, BufferPool& pool) {
  constexpr size_t kOverrun = D_MAX_BLOCKS_IN_MCU * BitCursor::kMaxBlockBytes;
  buffer_ = pool.Allocate(bytes.size() + kOverrun);
  bits_.data = reinterpret_cast<const uint8_t*>(buffer_.data);
  size_t size = 0;
  while (true) {
    const size_t run = bytes.find('\xff');
    if (run == bytes.npos || run + 1 == bytes.size()) return false;
    size += bytes.copy(buffer_.data + size, run + 1);
    const size_t marker = static_cast<uint8_t>(bytes[run + 1]);
    bytes.remove_prefix(run + 2);
    if (marker == 0) continue;
    const size_t restart = JPEG_RST0 + ends_.size() % 8;
    ends_.push_back(--size * 8);
    if (marker == JPEG_EOI) break;
    if (marker != restart) return false;
  }
  std::memset(buffer_.data + size, 0, kOverrun);
  return true;
}

// libjpeg has checked the tables.
void JpegScan::MakeTables(const jpeg_decompress_struct& info) {
  // Most files have the standard's tables, so each thread keeps its latest.
  thread_local Tables latest;
  const auto table = [&](int number, bool ac) {
    const int slot = 2 * number + (ac ? 1 : 0);
    const JHUFF_TBL& given =
        *(ac ? info.ac_huff_tbl_ptrs : info.dc_huff_tbl_ptrs)[number];
    const auto counts = std::span(given.bits).subspan<1>();
    if (!latest[slot] || !latest[slot]->Matches(counts, given.huffval))
      latest[slot] = std::make_shared<HuffmanTable>(counts, given.huffval, ac);
    tables_[slot] = latest[slot];
    return tables_[slot].get();
  };
  for (int block = 0; block < info.blocks_in_MCU; ++block) {
    const int index = info.MCU_membership[block];
    const jpeg_component_info& component = *info.cur_comp_info[index];
    codes_.push_back({table(component.dc_tbl_no, false),
                      table(component.ac_tbl_no, true), &last_dc_[index]});
  }
}

bool JpegScan::Read(JBLOCKROW* blocks) {
  if (mcus_left_ == 0) {
    if (interval_ + 1 == ends_.size()) return false;
    bits_.at = ends_[interval_++];
    mcus_left_ = mcus_per_interval_;
    last_dc_ = {};
  }
  --mcus_left_;
  const bool wanted =
      blocks != nullptr && column_ >= wanted_.begin && column_ < wanted_.end();
  if (++column_ == mcus_per_row_) column_ = 0;

  wanted ? HuffmanTable::ReadMcu(codes_, bits_, blocks)
         : HuffmanTable::SkipMcu(codes_, bits_);
  return !bits_.bad_code && bits_.at <= ends_[interval_];
}

}  // namespace pipeline::internal
