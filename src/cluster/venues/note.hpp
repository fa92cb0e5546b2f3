#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <gradwire/transport.hpp>
#include "cluster/job_config.hpp"

namespace gradwire {

inline constexpr std::size_t max_note_bytes = 4096;

/// How to reach a rank 0 that listens at a port of its own choice.
struct Note {
  /// Nothing if `text` is no note.
  static std::optional<Note> parse(std::string_view text);

  /// One line of ASCII.
  [[nodiscard]] std::string text() const;

  /// How `self` introduces itself to the author.
  [[nodiscard]] Identity credentials(Identity self) const;

  /// Random, and part of the handshake. So a note leads to its author or to nobody, whoever has the port now.
  std::string token;
  /// For those who have none of their own. May be empty.
  std::string secret;
  std::uint16_t port = 0;
  /// The author cannot know which of its addresses the others reach.
  std::vector<Address> addresses;
  /// "gpu-07, pid 4411"
  std::string author;
};

/// What a process needs for the rendezvous proper.
struct Appointment {
  Note note;
  /// The one of the note's addresses that leads there from here.
  HostPort address;
  /// The author's.
  std::shared_ptr<Listener> listener;
  /// The note has replaced one whose author did not answer.
  bool is_successor = false;
};

/// Starts to listen, and writes the note that says where. Throws Error.
Appointment host_meeting(const JobConfig& config, std::string secret);

/// A secret for a note that only the job can read. Empty if the job has one.
std::string secret_to_share(const JobConfig& config);

std::string to_hex(std::string_view bytes);

}  // namespace gradwire
