// What log_mel's presets and options come to.

#ifndef PIPELINE_STAGES_AUDIO_MEL_SETTINGS_H_
#define PIPELINE_STAGES_AUDIO_MEL_SETTINGS_H_

#include <optional>
#include <string>

#include "kernels/log_mel.h"
#include "src/engine/roles.h"

namespace pipeline::internal {

// For samples in a field of that name and role. Throws InvalidArgument if an
// option is out of range, or if the samples may have another rate.
MelSettings SettleMelOptions(const LogMelOptions& options,
                             const std::string& field,
                             const std::optional<AudioRole>& role);

}  // namespace pipeline::internal

#endif  // PIPELINE_STAGES_AUDIO_MEL_SETTINGS_H_
