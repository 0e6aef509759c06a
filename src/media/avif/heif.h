// AVIF's container, HEIF (ISO/IEC 23008-12). A file holds items: coded frames,
// and grids that are made of them. An animation's primary item is its first
// frame.

#ifndef PIPELINE_MEDIA_AVIF_HEIF_H_
#define PIPELINE_MEDIA_AVIF_HEIF_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/media.h"

namespace pipeline::internal {

struct HeifItem {
  struct Extent {
    uint64_t offset;
    uint64_t size;  // 0 for all the rest.
  };

  std::string_view type;    // "av01" or "grid".
  std::string_view source;  // The file, or the box that the extents lie in.
  std::vector<Extent> extents;

  // Its properties. Those that are views are empty if they are absent.
  ImageSize size;
  std::string_view av1_config;
  std::string_view color;  // Primaries, transfer, matrix and range.
  bool is_alpha = false;
  int quarter_turns = 0;  // Anticlockwise, before any mirroring.
  int mirror_axis = -1;   // 0 exchanges top and bottom, and 1 left and right.

  std::vector<const HeifItem*> tiles;  // A grid's, row by row.
  std::vector<const HeifItem*> auxiliaries;
  bool premultiplied = false;  // By its alpha.

  std::string Data() const;
};

class HeifFile {
 public:
  // The bytes must outlive it. Throws DataLoss if they are cut or damaged.
  explicit HeifFile(std::string_view bytes);
  HeifFile(const HeifFile&) = delete;
  HeifFile& operator=(const HeifFile&) = delete;

  const HeifItem& primary() const { return *primary_; }

 private:
  void ReadTypes(std::string_view box);
  void ReadLocations(std::string_view box, std::string_view file,
                     std::string_view inline_data);
  void ReadProperties(std::string_view box);
  void ReadReferences(std::string_view box);

  std::map<uint64_t, HeifItem> items_;  // By id.
  const HeifItem* primary_ = nullptr;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_AVIF_HEIF_H_
