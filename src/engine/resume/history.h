// What a run remembers once a mix's weights or inputs have changed at a
// checkpoint.
//
// A stage after the mix restores the rows that it held by reading them again,
// and they must be drawn as they were then. So each change ends an *era*. When
// the state is loaded, its positions are marked with the number of that era,
// and the history keeps the era's weights. A stage with a marked position reads
// its rows again in that era (see old_rules.h). After them, the mix draws by
// the weights that it has now.
//
// The history also keeps what an order depends on and a change of inputs would
// otherwise move: an input's place, the number of inputs, and the number of
// random stages among them.

#ifndef PIPELINE_ENGINE_RESUME_HISTORY_H_
#define PIPELINE_ENGINE_RESUME_HISTORY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/engine/resume/streams.h"

namespace pipeline::internal {

// A position's mark. Eras are numbered from 1, and 0 stands for the present.
inline constexpr const char* kEraKey = "era";
// Tells a mix's position from those of the stages after it.
inline constexpr const char* kDrawsKey = "draws";
// In the position of a stage that has "given" a part of one row, if it is known
// which input of the mix gave that row. The row can then be read again without
// the other inputs.
inline constexpr const char* kMixInputKey = "mix_input";

// Stands for an input that one of two pipelines lacks.
inline constexpr int64_t kNoInput = -1;

// A mix's weights as integers, so that every machine draws alike. Inputs are
// numbered as they are now.
struct MixWeights {
  // `weights` are finite, not negative and not all 0.
  static MixWeights Of(const std::vector<double>& weights);

  std::vector<int64_t> widths;  // Of the range in which a draw picks each.
  std::vector<int64_t> order;   // The inputs, in the order of those ranges.
  bool lacks_input = false;     // One that had weight has since been removed.
};

struct MixHistory {
  // For each input: its place, and the number of inputs, when it joined.
  std::vector<int64_t> places;
  std::vector<int64_t> peers;
  int64_t ordinal = 0;  // Op::RandomOrdinal() when the run began.
  // Each entry also serves the eras since the entry before it.
  std::map<int64_t, MixWeights> eras;

  // Null if they are the present ones.
  const MixWeights* WeightsIn(int64_t era) const;
};

// Immutable once a Loader has it.
struct RunHistory {
  int64_t last_era = 0;
  std::map<const Op*, MixHistory> mixes;

  // What is kept of the mix, or else how it stands now.
  MixHistory Of(const Op& mix) const;
  // The number of random draws upstream of the op, and the same with its own,
  // as if no input had been added or removed.
  int64_t DrawsBefore(const Op& op) const;
  int64_t DrawsThrough(const Op& op) const;
};

// What a state's step says of an op.
struct SavedStep {
  size_t count = 1;  // Of its inputs.
  // The rest is only for a mix.
  std::vector<double> weights{};
  std::vector<std::string> names{};
  std::string options{};  // All other arguments.
};

// What a change of inputs needs of a mix.
class MixingOp : public CycleOp {
 public:
  // Reads any step of a state. Nothing if its text is damaged.
  virtual std::optional<SavedStep> ReadStep(
      std::string_view type, std::string_view arguments) const = 0;
  // The cycle whose frontier is an input's part of the mix's, or null.
  virtual const CycleOp* CycleOfInput(size_t index) const = 0;
  // Rewrites the mix's own position. `sources` has each input's index among
  // those of the saved run, or kNoInput.
  virtual void MoveInputs(const std::vector<int64_t>& sources,
                          StageState& own) const = 0;

 protected:
  using CycleOp::CycleOp;
};

inline bool IsMix(const Op& op) {
  return !op.traits().stats.mix_inputs.empty();
}
// The nearest op, at `op` or upstream, that is a mix or has not just one input.
const Op& NextFork(const Op& op);
// Whether it restores itself by reading rows again.
bool HoldsRows(const Op& op);
// Whether each of the op's rows is one of a mix's, in the same order.
bool GivesRowsOfMix(const Op& op);

// The era in which a position was saved, given the one in which it is read.
int64_t EraOf(const StageState& state, int64_t reading_in);
// Marks the parts of the op's position that depend on a mix and have no mark.
void MarkEra(const Op& op, int64_t era, StageState& state);

// Throws FailedPrecondition: rows that must be read again are of a removed
// input.
[[noreturn]] void FailRemovedInput(const Op& mix);

}  // namespace pipeline::internal

#endif  // PIPELINE_ENGINE_RESUME_HISTORY_H_
