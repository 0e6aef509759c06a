// Finding the frames of MPEG audio, and the tags around them. Here a frame is
// the format's unit of some hundred samples.

#ifndef PIPELINE_MEDIA_AUDIO_MP3_FRAMES_H_
#define PIPELINE_MEDIA_AUDIO_MP3_FRAMES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

struct Mp3Stream {
  int64_t rate = 0;
  int64_t channels = 0;
  int64_t frame_samples = 0;  // For each channel.
  // Those with sound, and so without the encoder's Xing or Info frame.
  std::vector<std::string_view> frames{};
  // Which of their samples are the recording's. The encoder added the others.
  int64_t begin = 0;
  int64_t end = 0;
};

// The size of the ID3v2 tag that the bytes begin with, or 0.
uint64_t Id3Bytes(std::string_view bytes);
// How many frames in a row the bytes begin with, up to `enough`.
int CountMp3Frames(std::string_view bytes, int enough);
bool BeginsWithMp3Frame(std::string_view bytes);
bool BeginsWithAacFrame(std::string_view bytes);

// Throws unless the bytes are whole frames of one format, and tags.
Mp3Stream FindMp3Frames(std::string_view bytes);

// A frame of layer 3 keeps some of its data in the frames before it. Near where
// decoding starts, those may be missing.
class Mp3Reservoir {
 public:
  static constexpr int64_t kMaxBytes = 511;

  // How much a frame adds to it.
  static int64_t BytesOf(std::string_view frame);

  // Returns the frame, or if its data is missing, a silent one that still has
  // the data of later frames. That is valid until the next call.
  std::string_view Add(std::string_view frame);

 private:
  int64_t bytes_ = 0;
  std::string silent_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_MEDIA_AUDIO_MP3_FRAMES_H_
