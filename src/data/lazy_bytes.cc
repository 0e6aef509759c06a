#include "src/data/lazy_bytes.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace pipeline::internal {
namespace {

constexpr size_t kLazyPage = size_t{16} << 10;

}  // namespace

LazyBytes::LazyBytes(const ColumnView& column, size_t row) {
  if (column.column().kind() != Column::Kind::kUnreadFiles) {
    bytes_ = column.bytes(row);
    return;
  }
  const auto& file = column.handle<UnreadFile>(row);
  bytes_ = file.contents;
  if (!file.open) return;
  read_ = file.open();
  unloaded_ = (file.size + kLazyPage - 1) / kLazyPage;
  loaded_.resize(unloaded_);
  // Only the pages that are written take memory.
  void* memory = mmap(nullptr, file.size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, file.size, MADV_NOHUGEPAGE);
  memory_ = static_cast<char*>(memory);
  bytes_ = {memory_, file.size};
}

LazyBytes::~LazyBytes() {
  if (memory_ != nullptr) munmap(memory_, bytes_.size());
}

void LazyBytes::Load(std::string_view part) {
  if (is_whole() || part.empty()) return;
  const size_t offset = part.data() - memory_;
  const size_t last = (offset + part.size() - 1) / kLazyPage;
  for (size_t page = offset / kLazyPage; page <= last; ++page) {
    const size_t first = page;
    while (page <= last && !loaded_[page]) ++page;
    if (page == first) continue;
    const size_t end = std::min(page * kLazyPage, bytes_.size());
    read_(static_cast<int64_t>(first * kLazyPage),
          {memory_ + first * kLazyPage, memory_ + end});
    std::fill_n(loaded_.begin() + static_cast<ptrdiff_t>(first), page - first,
                true);
    unloaded_ -= page - first;
  }
}

}  // namespace pipeline::internal
