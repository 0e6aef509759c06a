// Tar archives as WebDataset lays them out: adjacent members whose names agree
// up to the first dot after the last slash are one sample.

#ifndef PIPELINE_TAR_H_
#define PIPELINE_TAR_H_

#include <map>
#include <string>
#include <vector>

#include "pipeline/dataset.h"

namespace pipeline {

struct ReadTarOptions {
  // The extensions to read, in either case; other members are left out.
  // "jpg;png" is a field `jpg` that takes the first of these that a sample has.
  // If empty, the commonest set among the first 100 samples, in lower case, and
  // then a member that fits no field is an error.
  std::vector<std::string> fields{};
  // Bytes to stand in for a missing member, which is otherwise an error.
  std::map<std::string, std::string> defaults{};
  // By field, for members that hold text: a number such as "7", str or json.
  std::map<std::string, DType> dtypes{};
  Compression compression = Compression::kAuto;
  SourceOptions source{};
};

// A record per sample: `__key__`, the name that its members share, and a field
// of bytes for each extension. It reads ustar, GNU and PAX archives.
Dataset ReadTar(const Files& files, const ReadTarOptions& options = {},
                const Location& at = Location::Current());

}  // namespace pipeline

#endif  // PIPELINE_TAR_H_
