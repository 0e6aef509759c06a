#include "src/formats/arrow/arrow_bounds.h"

namespace pipeline::internal {
namespace {

// Unlike ArrowValues::IsNull(), it does not look into a dictionary.
bool IsMarkedNull(const ArrowArray& array, int64_t i) {
  if (array.null_count == 0 || array.buffers[0] == nullptr) return false;
  i += array.offset;
  const auto* bits = static_cast<const uint8_t*>(array.buffers[0]);
  return (bits[i >> 3] >> (i & 7) & 1) == 0;
}

// A view is a length, and then the bytes, or a prefix, a buffer and an offset.
// The array's last buffer holds the sizes of the buffers of bytes.
bool IsViewInBounds(const ArrowArray& array, int64_t i) {
  constexpr int64_t kLongestInline = 12;
  const char* view =
      static_cast<const char*>(array.buffers[1]) + (i + array.offset) * 16;
  const int64_t size = LoadUnaligned<int32_t>(view);
  if (size <= kLongestInline) return size >= 0;
  const int64_t buffer = LoadUnaligned<int32_t>(view + 8);
  const int64_t offset = LoadUnaligned<int32_t>(view + 12);
  const auto* sizes =
      static_cast<const int64_t*>(array.buffers[array.n_buffers - 1]);
  return buffer >= 0 && buffer < array.n_buffers - 3 && offset >= 0 &&
         offset + size <= sizes[buffer];
}

bool OffsetsAscend(const ArrowValues& values, int64_t begin, int64_t end) {
  if (values.type().bounds == ArrowType::Bounds::kFixed) return true;
  for (int64_t i = begin; i < end; ++i) {
    if (values.Begin(i) > values.Begin(i + 1)) return false;
  }
  return values.Begin(begin) >= 0;
}

}  // namespace

bool IsInBounds(const ArrowType& type, const ArrowArray& array, int64_t begin,
                int64_t end) {
  if (begin < 0 || end > array.length) return false;
  if (begin == end) return true;
  const ArrowValues values(type, array);
  if (type.kind == ArrowType::Kind::kDictionary) {
    for (int64_t i = begin; i < end; ++i) {
      if (IsMarkedNull(array, i)) continue;
      const int64_t entry = values.Integer(i);
      if (entry >= array.dictionary->length ||
          !IsInBounds(type.children[0], *array.dictionary, entry, entry + 1))
        return false;
    }
  } else if (type.bounds == ArrowType::Bounds::kViews) {
    for (int64_t i = begin; i < end; ++i) {
      if (!IsMarkedNull(array, i) && !IsViewInBounds(array, i)) return false;
    }
  } else if (type.kind == ArrowType::Kind::kBytes) {
    return OffsetsAscend(values, begin, end) &&
           values.Begin(end) <= values.Begin(array.length);
  } else if (type.nested()) {
    if (!OffsetsAscend(values, begin, end)) return false;
    for (size_t child = 0; child < type.children.size(); ++child) {
      if (!IsInBounds(type.children[child], *array.children[child],
                      values.Begin(begin), values.Begin(end)))
        return false;
    }
  }
  return true;
}

}  // namespace pipeline::internal
