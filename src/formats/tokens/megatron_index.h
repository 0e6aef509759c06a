// Megatron-LM's .idx file, which says where the documents of a .bin are. All of
// its numbers are little-endian:
//
//   9 bytes    kMegatronMagic
//   uint64     The version, 1
//   uint8      A code for the tokens' dtype
//   uint64     S, the number of sequences
//   uint64     D, one more than the number of documents
//   int32[S]   Each sequence's number of tokens
//   int64[S]   Each sequence's offset in the .bin
//   int64[D]   Each document's first sequence, and then S
//   int8[S]    Only in multimodal data: each sequence's mode
//
// A document is one sequence, or one for each sentence. fairseq's index lacks D
// and the documents, and then each sequence is a document.
//
// An index can have many gigabytes, so entries are read only as they are
// needed, and checked then.

#ifndef PIPELINE_FORMATS_TOKENS_MEGATRON_INDEX_H_
#define PIPELINE_FORMATS_TOKENS_MEGATRON_INDEX_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "pipeline/dtype.h"
#include "src/readers/range_reader.h"

namespace pipeline::internal {

inline constexpr std::string_view kMegatronMagic("MMIDIDX\0\0", 9);

struct MegatronIndex {
  // Reads the header, and checks that the index and `data` begin and end
  // together.
  static MegatronIndex Open(const FileInfo& file, const FileInfo& data);

  // Where the three tables' entries are.
  int64_t LengthAt(int64_t sequence) const {
    return header_bytes + 4 * sequence;
  }
  int64_t PointerAt(int64_t sequence) const {
    return LengthAt(sequences) + 8 * sequence;
  }
  int64_t DocumentAt(int64_t document) const {
    return PointerAt(sequences) + 8 * document;
  }

  FileInfo file;
  DType dtype = DType::kUInt16;
  int64_t header_bytes = 0;
  int64_t sequences = 0;
  int64_t documents = 0;
  bool marks_documents = false;  // If not, each sequence is a document.
};

// A document to look up, and where its place is to go.
struct DocumentQuery {
  const MegatronIndex* index;
  int64_t document;
  ByteRange* range;  // Its `file` is the .bin.
};

// Sets each range's begin and end. If a document cannot be found, its range
// gets an error instead, and loses its file. Sorted queries are the fastest.
void LocateDocuments(std::span<const DocumentQuery> queries,
                     Downloads* downloads, BufferPool* pool);

}  // namespace pipeline::internal

#endif  // PIPELINE_FORMATS_TOKENS_MEGATRON_INDEX_H_
