// The EXIF data of a picture.

#include "data/pictures/decode.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const int orientation =
      pictures::orientation_in({reinterpret_cast<const std::uint8_t*>(input.data()), input.size()});
  expect(orientation >= 1 && orientation <= 8, "the orientation is one of EXIF's");
}

const Named target("exif", run);

}  // namespace
}  // namespace gradwire::fuzz
