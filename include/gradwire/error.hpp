#pragma once

#include <stdexcept>
#include <string>

#include <gradwire/export.hpp>

namespace gradwire {

/// The base of everything that gradwire throws. A message says what failed, where, and what to do.
class GRADWIRE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument, shape, label or setting that cannot be used.
class GRADWIRE_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read or written, or whose content is damaged.
class GRADWIRE_API IoError : public Error {
 public:
  using Error::Error;
};

/// A device has too little free memory. The message has the sizes, and the device remains usable.
class GRADWIRE_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Ranks disagree about something that must be the same on all of them.
class GRADWIRE_API Mismatch : public Error {
 public:
  using Error::Error;
};

/// A wait reached its limit: ranks did not join, or a live rank never made its call.
class GRADWIRE_API Timeout : public Error {
 public:
  using Error::Error;
};

/// This process itself ended the wait, by closing, aborting or interrupting.
class GRADWIRE_API Cancelled : public Error {
 public:
  using Error::Error;
};

/// The cause lies with another rank.
class GRADWIRE_API PeerError : public Error {
 public:
  PeerError(int rank, const std::string& message) : Error(message), rank_(rank) {}

  /// The rank at fault. All other ranks name the same one. It is -1 where none can be named.
  [[nodiscard]] int rank() const noexcept { return rank_; }

 private:
  int rank_;
};

/// A rank exited, aborted or fell silent. The communicator is dead.
class GRADWIRE_API PeerLost : public PeerError {
 public:
  using PeerError::PeerError;
};

/// An elastic Trainer has lost or gained workers, and has not applied the batch of this `step`. All ranks
/// have the same weights, and go on from `steps()` with shares for their new ranks. Other calls go on by
/// themselves, but `Strategy::sharded` goes back to a checkpoint, and then all but `fit` throw this.
class GRADWIRE_API Regrouped : public Error {
 public:
  using Error::Error;
};

}  // namespace gradwire
