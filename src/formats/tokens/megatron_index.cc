#include "src/formats/tokens/megatron_index.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/sniff.h"
#include "src/base/bytes.h"
#include "src/formats/tokens/fail_at.h"
#include "src/io/wrong_file.h"

namespace pipeline::internal {
namespace {

// Where the header's numbers are.
constexpr int64_t kVersionAt = 9;
constexpr int64_t kDTypeAt = 17;
constexpr int64_t kSequencesAt = 18;
constexpr int64_t kDocumentsAt = 26;
constexpr int64_t kFullHeader = 34;

constexpr int64_t kBytesPerSequence = 12;

void CheckIndexMagic(const FileInfo& file, std::string_view head) {
  if (kMegatronMagic.starts_with(head.substr(0, kMegatronMagic.size()))) return;
  if (head.starts_with("TNTIDX")) {
    FailAtByte(Code::kUnimplemented, file, 0,
               "This is the old index of the 'lazy' and 'cached' datasets, and "
               "only that of 'mmap' is read.");
  }
  const FileType type = SniffFile(head);
  FailAtByte(Code::kDataLoss, file, 0, "{}",
             type.kind != FileKind::kUnknown && type.sure
                 ? DescribeWrongFile(type, "Megatron's index")
                 : "The file does not begin with MMIDIDX, as Megatron's index "
                   "does.");
}

// Codes 9 and 10 are from fairseq and some forks of Megatron.
DType DTypeOfIndex(const FileInfo& file, int code) {
  switch (code) {
    case 1:
      return DType::kUInt8;
    case 2:
      return DType::kInt8;
    case 3:
      return DType::kInt16;
    case 4:
      return DType::kInt32;
    case 5:
      return DType::kInt64;
    case 6:
    case 7:
      FailAtByte(Code::kInvalidArgument, file, kDTypeAt,
                 "The index is of floats, and not of token ids.");
    case 8:
      return DType::kUInt16;
    case 9:
      return DType::kUInt32;
    case 10:
      return DType::kUInt64;
    default:
      FailAtByte(Code::kDataLoss, file, kDTypeAt,
                 "The index has the unknown dtype code {}.", code);
  }
}

template <typename T>
T IndexEntry(const MegatronIndex& index, int64_t offset) {
  return LoadUnaligned<T>(
      ReadRangeOf(index.file, offset, offset + int64_t{sizeof(T)}).data());
}

void ReadCounts(std::string_view head, MegatronIndex& index) {
  const FileInfo& file = index.file;
  const __uint128_t sequences = LoadUnaligned<uint64_t>(&head[kSequencesAt]);
  const __uint128_t size = file.size;
  uint64_t marks = 0;
  index.header_bytes = kDocumentsAt;
  // Megatron's own index can never have this size, since it is 8 bytes longer.
  if (size != kDocumentsAt + kBytesPerSequence * sequences) {
    index.header_bytes = kFullHeader;
    if (file.size >= kFullHeader)
      marks = LoadUnaligned<uint64_t>(&head[kDocumentsAt]);
    const __uint128_t needed =
        kFullHeader + kBytesPerSequence * sequences + __uint128_t{8} * marks;
    if (size != needed && size != needed + sequences) {
      FailAtByte(Code::kDataLoss, file, kSequencesAt,
                 "The index counts {} sequences and {} bounds of documents, "
                 "which take {} bytes, but it has {}. It is {}.",
                 sequences, marks, needed, file.size,
                 size < needed ? "cut short or damaged" : "damaged");
    }
  }
  index.sequences = static_cast<int64_t>(sequences);
  // A writer that never ends a document leaves only the first 0.
  index.marks_documents = marks > 1;
  index.documents =
      index.marks_documents ? static_cast<int64_t>(marks) - 1 : index.sequences;
}

void CheckIndexEnds(const MegatronIndex& index, const FileInfo& data) {
  const auto expect = [&index](int64_t offset, int64_t wanted,
                               std::string_view what) {
    const auto found = IndexEntry<int64_t>(index, offset);
    if (found == wanted) return;
    FailAtByte(Code::kDataLoss, index.file, offset,
               "The index is damaged: {} {}, and not {}.", what, found, wanted);
  };
  if (index.marks_documents) {
    expect(index.DocumentAt(0), 0, "its documents begin at sequence");
    expect(index.DocumentAt(index.documents), index.sequences,
           "its documents end at sequence");
  }
  __int128_t end = 0;
  const int64_t last = std::max<int64_t>(index.sequences - 1, 0);
  if (index.sequences > 0) {
    expect(index.PointerAt(0), 0, "its first sequence begins at byte");
    end = __int128_t{IndexEntry<int64_t>(index, index.PointerAt(last))} +
          IndexEntry<int32_t>(index, index.LengthAt(last)) *
              static_cast<int64_t>(DTypeSize(index.dtype));
  }
  if (end == data.size) return;
  FailAtByte(
      Code::kDataLoss, index.file, index.PointerAt(last),
      "The index does not fit {}: its last sequence ends at byte {}, but "
      "that file has {} bytes. {}",
      Quote(RedactUrl(data.name)), end, data.size,
      end > data.size
          ? "That file is cut short, or the two are from different runs."
          : "The two are from different runs, or the index is damaged.");
}

// Looks up many documents, with one round of reads for each step.
class DocumentLookup {
 public:
  explicit DocumentLookup(std::span<const DocumentQuery> queries)
      : queries_(queries), sequences_(queries.size()) {}

  void FindSequences(Downloads* downloads, BufferPool* pool) {
    std::vector<ByteRange> marks(queries_.size());
    ForEachSound([&](size_t i, const MegatronIndex& index, int64_t document) {
      sequences_[i] = {document, document + 1};
      if (!index.marks_documents) return;
      // With its neighbours, so that both documents at a bad bound fail.
      marks[i] = {
          &index.file, index.DocumentAt(std::max<int64_t>(document - 1, 0)),
          index.DocumentAt(std::min(document + 2, index.documents) + 1)};
    });
    const Buffer buffer = ReadRanges(marks, downloads, pool);
    ForEachSound([&](size_t i, const MegatronIndex& index, int64_t document) {
      if (!index.marks_documents) return;
      CheckOrder(index, marks[i]);
      sequences_[i] = {At<int64_t>(marks[i], index.DocumentAt(document)),
                       At<int64_t>(marks[i], index.DocumentAt(document + 1))};
    });
  }

  void FindBytes(Downloads* downloads, BufferPool* pool) {
    std::vector<ByteRange> entries(2 * queries_.size());
    const std::span lengths = std::span(entries).first(queries_.size());
    const std::span pointers = std::span(entries).last(queries_.size());
    ForEachSound([&](size_t i, const MegatronIndex& index, int64_t /*unused*/) {
      const auto [first, end] = sequences_[i];
      lengths[i] = {&index.file, index.LengthAt(first), index.LengthAt(end)};
      pointers[i] = {&index.file, index.PointerAt(first),
                     index.PointerAt(std::min(end + 1, index.sequences))};
    });
    const Buffer buffer = ReadRanges(entries, downloads, pool);
    ForEachSound([&](size_t i, const MegatronIndex& index, int64_t /*unused*/) {
      FollowSequences(index, sequences_[i], lengths[i], pointers[i],
                      *queries_[i].range);
    });
  }

 private:
  using Sequences = std::pair<int64_t, int64_t>;  // The first, and the end.

  // Visits the queries that have not failed, and notes any new failure.
  template <typename Visit>
  void ForEachSound(const Visit& visit) const {
    for (size_t i = 0; i < queries_.size(); ++i) {
      const DocumentQuery& query = queries_[i];
      if (query.range->error) continue;
      try {
        visit(i, *query.index, query.document);
      } catch (const Error&) {
        *query.range = {.error = std::current_exception()};
      }
    }
  }

  template <typename T>
  static T At(const ByteRange& range, int64_t offset) {
    if (range.error) std::rethrow_exception(range.error);
    return LoadUnaligned<T>(range.data + (offset - range.begin));
  }

  static void CheckOrder(const MegatronIndex& index, const ByteRange& marks) {
    int64_t before = 0;
    for (int64_t at = marks.begin; at < marks.end; at += 8) {
      const auto mark = At<int64_t>(marks, at);
      if (mark < before || mark > index.sequences) {
        FailAtByte(Code::kDataLoss, index.file, at,
                   "The index is damaged: a document begins at sequence {}, "
                   "which is not from {} to {}.",
                   mark, before, index.sequences);
      }
      before = mark;
    }
  }

  // Each sequence must end where the next begins.
  static void FollowSequences(const MegatronIndex& index, Sequences sequences,
                              const ByteRange& lengths,
                              const ByteRange& pointers, ByteRange& out) {
    const FileInfo& data = *out.file;
    const auto width = static_cast<int64_t>(DTypeSize(index.dtype));
    const auto start_of = [&](int64_t sequence) {
      if (sequence == index.sequences) return data.size;
      const auto start = At<int64_t>(pointers, index.PointerAt(sequence));
      if (start < 0 || start > data.size || start % width != 0) {
        FailAtByte(Code::kDataLoss, index.file, index.PointerAt(sequence),
                   "The index does not fit {}, which has {} bytes: sequence {} "
                   "cannot begin at byte {}.",
                   Quote(RedactUrl(data.name)), data.size, sequence, start);
      }
      return start;
    };
    out.begin = out.end = start_of(sequences.first);
    for (int64_t i = sequences.first; i < sequences.second; ++i) {
      const int64_t length = At<int32_t>(lengths, index.LengthAt(i));
      const int64_t next = start_of(i + 1);
      if (length < 0 || out.end + length * width != next) {
        FailAtByte(Code::kDataLoss, index.file, index.LengthAt(i),
                   "The index is damaged: sequence {} has {} tokens of {}, but "
                   "lies from byte {} to byte {}.",
                   i, length, DTypeName(index.dtype), out.end, next);
      }
      out.end = next;
    }
  }

  std::span<const DocumentQuery> queries_;
  std::vector<Sequences> sequences_;
};

}  // namespace

MegatronIndex MegatronIndex::Open(const FileInfo& file, const FileInfo& data) {
  const std::string head =
      ReadRangeOf(file, 0, std::min<int64_t>(file.size, kSniffedBytes));
  CheckIndexMagic(file, head);
  if (file.size < kDocumentsAt) {
    FailAtByte(Code::kDataLoss, file, file.size,
               "The index is cut short within its header.");
  }
  if (const auto version = LoadUnaligned<uint64_t>(&head[kVersionAt]);
      version != 1) {
    FailAtByte(Code::kUnimplemented, file, kVersionAt,
               "The index has version {}, and only version 1 is known.",
               version);
  }
  MegatronIndex index = {
      file, DTypeOfIndex(file, static_cast<uint8_t>(head[kDTypeAt]))};
  ReadCounts(head, index);
  CheckIndexEnds(index, data);
  return index;
}

void LocateDocuments(std::span<const DocumentQuery> queries,
                     Downloads* downloads, BufferPool* pool) {
  if (queries.empty()) return;
  DocumentLookup lookup(queries);
  lookup.FindSequences(downloads, pool);
  lookup.FindBytes(downloads, pool);
}

}  // namespace pipeline::internal
