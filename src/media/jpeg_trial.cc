// JpegScan relies on how libjpeg calls one of its private modules, and the
// libjpeg that is loaded need not be the one that we were built against. So it
// is used only after it has given the same pixels as that library's own module.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <string>

// It needs <cstdio>.
#include <jpeglib.h>

#include "pipeline/error.h"
#include "src/base/random.h"
#include "src/media/image_formats.h"

namespace pipeline::internal {
namespace {

constexpr int kTrialSide = 96;

// Noise, which is long enough for JpegScan to take over. Empty on failure.
std::string MakeTrialJpeg() {
  std::jmp_buf jump{};
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  info.client_data = &jump;
  errors.error_exit = [](j_common_ptr failed) {
    std::longjmp(*static_cast<std::jmp_buf*>(failed->client_data), 1);
  };
  std::string file(size_t{64} << 10, 0);  // More than it needs.
  auto* data = reinterpret_cast<uint8_t*>(file.data());
  unsigned long size = file.size();  // NOLINT: as libjpeg has it.
  const bool made = RunOrJump(jump, [&] {
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &data, &size);
    info.image_width = info.image_height = kTrialSide;
    info.input_components = 3;
    info.in_color_space = JCS_RGB;
    jpeg_set_defaults(&info);
    info.restart_interval = 5;
    jpeg_start_compress(&info, TRUE);
    std::array<JSAMPLE, size_t{kTrialSide} * 3> row{};
    for (int y = 0; y < kTrialSide; ++y) {
      for (size_t i = 0; i < row.size(); ++i) row[i] = RandomBelow(y, i, 256);
      JSAMPROW start = row.data();
      jpeg_write_scanlines(&info, &start, 1);
    }
    jpeg_finish_compress(&info);
  });
  jpeg_destroy_compress(&info);
  file.resize(made ? size : 0);
  return file;
}

bool PassesJpegTrial() {
  const std::string file = MakeTrialJpeg();
  const auto pool = std::make_shared<BufferPool>(0);
  const Region crop = {{50, 30},
                       {40, 20}};  // Rows and columns are passed over.
  try {
    const Pixels ours = OpenJpeg(file, true)->Decode(crop, *pool);
    const Pixels theirs = OpenJpeg(file, false)->Decode(crop, *pool);
    for (int64_t y = 0; y < crop.rows.size; ++y) {
      if (!std::equal(ours.row(y), ours.row(y) + ours.row_bytes(),
                      theirs.row(y))) {
        return false;
      }
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

// With no lock, which a fork() could leave held. Several threads may try.
bool JpegScanWorks() {
  enum class Trial : uint8_t { kUntried, kWorks, kFails };
  static std::atomic<Trial> trial = Trial::kUntried;
  if (trial == Trial::kUntried)
    trial = PassesJpegTrial() ? Trial::kWorks : Trial::kFails;
  return trial == Trial::kWorks;
}

}  // namespace pipeline::internal
