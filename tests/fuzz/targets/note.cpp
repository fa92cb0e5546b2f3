// The note in which rank 0 says where it listens.

#include "cluster/venues/note.hpp"
#include "fuzz/target.hpp"

namespace gradwire::fuzz {
namespace {

void run(std::string_view input) {
  const std::optional<Note> note = Note::parse(input);
  if (!note) throw Error("it is no note");
  expect(note->port > 0 && !note->addresses.empty(), "a note leads somewhere");
  const std::optional<Note> again = Note::parse(note->text());
  expect(again && again->addresses.size() == note->addresses.size(), "a note survives being written");
}

const Named target("note", run);

}  // namespace
}  // namespace gradwire::fuzz
