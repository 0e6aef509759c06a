#include "src/media/avif/heif.h"

#include <algorithm>

#include "src/base/fail.h"
#include "src/media/bytes.h"
#include "src/media/image_formats.h"

namespace pipeline::internal {
namespace {

constexpr std::string_view kHeifDamaged = "its header is damaged";

struct HeifBox {
  std::string_view type;
  std::string_view contents;
};

// Takes big-endian numbers and boxes off the front of some bytes.
class BoxReader {
 public:
  // `cause` is the error's if the bytes end too soon.
  explicit BoxReader(std::string_view bytes,
                     std::string_view cause = kHeifDamaged)
      : unread_(bytes), cause_(cause) {}

  std::string_view unread() const { return unread_; }

  std::string_view Bytes(uint64_t size) {
    if (size > unread_.size()) FailImage("AVIF", cause_);
    const std::string_view taken = unread_.substr(0, size);
    unread_.remove_prefix(size);
    return taken;
  }

  uint64_t Number(size_t size) {
    return NumberAt(Bytes(size), 0, size, ByteOrder::kBig);
  }

  // Most boxes begin with a version, and then flags that seldom matter.
  uint64_t Version() { return Number(4) >> 24; }

  HeifBox Box() {
    const uint64_t size = Number(4);
    const std::string_view type = Bytes(4);
    if (size == 0) return {type, Bytes(unread_.size())};
    return {type, Bytes(size == 1 ? Number(8) - 16 : size - 8)};
  }

  std::vector<HeifBox> Boxes() {
    std::vector<HeifBox> boxes;
    while (!unread_.empty()) boxes.push_back(Box());
    return boxes;
  }

 private:
  std::string_view unread_;
  std::string_view cause_;
};

// Empty if there is none.
std::string_view FindBox(const std::vector<HeifBox>& boxes,
                         std::string_view type) {
  const auto found = std::ranges::find(boxes, type, &HeifBox::type);
  return found != boxes.end() ? found->contents : std::string_view();
}

// Other bytes may follow the box of data, but that must be whole.
std::string_view FindMetaBox(std::string_view bytes) {
  BoxReader file(bytes, kImageCutShort);
  std::string_view meta;
  bool has_data = false;
  while (meta.empty() || (!has_data && !file.unread().empty())) {
    if (has_data && file.unread().empty()) {
      FailArgument(
          "The AVIF file has no still image, and its video is not decoded.");
    }
    const HeifBox box = file.Box();
    if (box.type == "meta") meta = box.contents;
    has_data |= box.type == "mdat";
  }
  return meta;
}

void SetProperty(const HeifBox& property, HeifItem& item) {
  BoxReader in(property.contents);
  if (property.type == "ispe") {
    in.Version();
    item.size.width = static_cast<int64_t>(in.Number(4));
    item.size.height = static_cast<int64_t>(in.Number(4));
  } else if (property.type == "av1C") {
    item.av1_config = in.Bytes(4);
  } else if (property.type == "colr" && in.Bytes(4) == "nclx") {
    item.color = in.Bytes(7);
  } else if (property.type == "auxC") {
    in.Version();
    item.is_alpha =
        in.unread().starts_with("urn:mpeg:mpegB:cicp:systems:auxiliary:alpha");
  } else if (property.type == "irot") {
    item.quarter_turns = static_cast<int>(in.Number(1) & 3);
  } else if (property.type == "imir") {
    item.mirror_axis = static_cast<int>(in.Number(1) & 1);
  }
}

}  // namespace

bool IsAvif(std::string_view bytes) {
  constexpr uint64_t kMaxBrandsEnd = 256;
  if (BytesAt(bytes, 4, 4) != "ftyp") return false;
  const uint64_t end =
      std::min(NumberAt(bytes, 0, 4, ByteOrder::kBig), kMaxBrandsEnd);
  for (uint64_t at = 8; at < end; at += 4) {
    const std::string_view brand = BytesAt(bytes, at, 4);
    if (brand == "avif" || brand == "avis") return true;
  }
  return false;
}

std::string HeifItem::Data() const {
  std::string data;
  for (const auto& [offset, bytes] : extents) {
    const std::string_view rest = BytesAt(source, offset);
    if (rest.empty() || bytes > rest.size()) FailImage("AVIF", kImageCutShort);
    data += bytes > 0 ? rest.substr(0, bytes) : rest;
    if (data.size() > source.size()) FailImage("AVIF", kHeifDamaged);
  }
  if (data.empty()) FailImage("AVIF", "its pixels are not in the file");
  return data;
}

HeifFile::HeifFile(std::string_view bytes) {
  BoxReader meta(FindMetaBox(bytes));
  meta.Version();
  const std::vector<HeifBox> boxes = meta.Boxes();
  ReadTypes(FindBox(boxes, "iinf"));
  ReadLocations(FindBox(boxes, "iloc"), bytes, FindBox(boxes, "idat"));
  ReadProperties(FindBox(boxes, "iprp"));
  ReadReferences(FindBox(boxes, "iref"));
  BoxReader primary(FindBox(boxes, "pitm"));
  primary_ = &items_[primary.Number(primary.Version() == 0 ? 2 : 4)];
}

void HeifFile::ReadTypes(std::string_view box) {
  BoxReader in(box);
  in.Bytes(in.Version() == 0 ? 2 : 4);  // Their number.
  for (const HeifBox& entry : in.Boxes()) {
    BoxReader info(entry.contents);
    const uint64_t version = info.Version();
    if (entry.type != "infe" || version < 2) continue;
    HeifItem& item = items_[info.Number(version == 2 ? 2 : 4)];
    info.Bytes(2);  // Its protection.
    item.type = info.Bytes(4);
  }
}

void HeifFile::ReadLocations(std::string_view box, std::string_view file,
                             std::string_view inline_data) {
  BoxReader in(box);
  const uint64_t version = in.Version();
  const uint64_t widths = in.Number(2);
  const size_t offset_bytes = widths >> 12;
  const size_t size_bytes = widths >> 8 & 15;
  const size_t base_bytes = widths >> 4 & 15;
  const size_t index_bytes = version > 0 ? widths & 15 : 0;
  const size_t id_bytes = version < 2 ? 2 : 4;
  for (uint64_t left = in.Number(id_bytes); left > 0; --left) {
    HeifItem& item = items_[in.Number(id_bytes)];
    const uint64_t method = version > 0 ? in.Number(2) & 15 : 0;
    item.source = method == 0 ? file : inline_data;
    const bool elsewhere = in.Number(2) != 0 || method > 1;
    const uint64_t base = in.Number(base_bytes);
    const uint64_t count = in.Number(2);
    if (count > 1 && size_bytes == 0) FailImage("AVIF", kHeifDamaged);
    for (uint64_t i = 0; i < count; ++i) {
      in.Bytes(index_bytes);
      const uint64_t offset = base + in.Number(offset_bytes);
      const uint64_t size = in.Number(size_bytes);
      if (!elsewhere) item.extents.push_back({offset, size});
    }
  }
}

void HeifFile::ReadProperties(std::string_view box) {
  const std::vector<HeifBox> boxes = BoxReader(box).Boxes();
  const std::vector<HeifBox> properties =
      BoxReader(FindBox(boxes, "ipco")).Boxes();
  for (const HeifBox& associations : boxes) {
    if (associations.type != "ipma") continue;
    BoxReader in(associations.contents);
    const uint64_t version = in.Number(1);
    const bool wide = (in.Number(3) & 1) != 0;
    for (uint64_t left = in.Number(4); left > 0; --left) {
      HeifItem& item = items_[in.Number(version == 0 ? 2 : 4)];
      for (uint64_t count = in.Number(1); count > 0; --count) {
        // It counts from 1. The top bit says whether it is essential.
        const uint64_t index =
            wide ? in.Number(2) & 0x7fff : in.Number(1) & 0x7f;
        if (index > properties.size()) FailImage("AVIF", kHeifDamaged);
        if (index > 0) SetProperty(properties[index - 1], item);
      }
    }
  }
}

void HeifFile::ReadReferences(std::string_view box) {
  if (box.empty()) return;
  BoxReader in(box);
  const size_t id_bytes = in.Version() == 0 ? 2 : 4;
  for (const HeifBox& references : in.Boxes()) {
    BoxReader ids(references.contents);
    HeifItem& from = items_[ids.Number(id_bytes)];
    for (uint64_t count = ids.Number(2); count > 0; --count) {
      HeifItem& to = items_[ids.Number(id_bytes)];
      if (references.type == "dimg") from.tiles.push_back(&to);
      if (references.type == "auxl") to.auxiliaries.push_back(&from);
      if (references.type == "prem") from.premultiplied = true;
    }
  }
}

}  // namespace pipeline::internal
