// The seeded choices that make a schedule and its pipeline.

#ifndef PIPELINE_TESTS_FAULTS_DRAWING_H_
#define PIPELINE_TESTS_FAULTS_DRAWING_H_

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <string>
#include <vector>

namespace pipeline::testing {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int64_t Below(int64_t count) {
    return static_cast<int64_t>(random_() % static_cast<uint64_t>(count));
  }
  bool OneIn(int64_t count) { return Below(count) == 0; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return std::data(choices)[Below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 random_;
};

// Dice that also keep a list of what was chosen, for a failure's message.
class Drawing : public Dice {
 public:
  // `folders` are names for the folder of files: its path, and then URLs.
  Drawing(uint64_t seed, const std::vector<std::string>& folders)
      : Dice(seed), folders_(&folders) {}

  void Note(const std::string& word) { text_ += word + " "; }
  bool Maybe(int64_t one_in, const std::string& word) {
    const bool chosen = OneIn(one_in);
    if (chosen) Note(word);
    return chosen;
  }
  // One of the folder's names, most often its path.
  const std::string& Folder() {
    return (*folders_)[OneIn(4) ? Below(std::ssize(*folders_)) : 0];
  }

  const std::string& text() const { return text_; }

 private:
  const std::vector<std::string>* folders_;
  std::string text_;
};

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_DRAWING_H_
