// TensorBoard's events, which a resumed run cuts back. The input follows a sound record.

#include "fuzz/target.hpp"
#include "train/observing/event_format.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::string sound = train::point_record({.step = 1, .values = {{"loss", 0.5}}, .time = {}});
  const std::string file = sound + std::string(input);
  train::CurveEnds ends;
  const std::size_t length = train::length_up_to(5, file, ends);
  expect(length >= sound.size() && length <= file.size(), "the cut lies in the file, after what is sound");
}

const Named target("event_file", run);

}  // namespace
}  // namespace gradwire::fuzz
