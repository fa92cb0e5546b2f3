#pragma once

// What every way of moving bytes between two ranks looks like. Nothing here blocks: the caller posts
// transfers, calls progress(), and sleeps on what watch() gives it. transport_module.hpp offers one to jobs.
//
// Later versions add only fields at the end of a struct, and virtual functions that have a default.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <gradwire/device.hpp>
#include <gradwire/wait_set.hpp>

namespace gradwire {

/// What a peer needs to reach a listener. It travels as it is, and has at most `max_handle_bytes`. Errors
/// show it up to its first space, so a secret belongs after one.
using Handle = std::string;
inline constexpr std::size_t max_handle_bytes = 128;

/// The few bytes that travel with each message and say what it is. Transports do not read them.
using Envelope = std::array<std::byte, 24>;

/// How a transport differs from others. Callers look here, never at its name. The defaults promise nothing.
struct Capabilities {
  /// Reaches only processes of the same host. Jobs then back their allocations with memory files.
  bool same_host_only = false;
  /// Honours Transfer::reader, in every receive that has one.
  bool shows_in_place = false;
  /// An adapter moves the bytes. Polling it takes no system call, while waking from a sleep takes an
  /// interrupt.
  bool bypasses_kernel = false;
  /// Registers a GPU's memory, if the drivers allow that. See Transfer::may_be_on_device.
  bool takes_device_memory = false;
  /// They are known to allow it by address alone, without a DMA-BUF.
  bool takes_device_addresses = false;
  /// If not zero: a larger send, or one that may be on a device, is done only once its receive is sure to be,
  /// even if the link is then severed. Failover then needs no receipts for those. At most 128 KiB.
  std::size_t eager_bytes = 0;
};

/// Memory to register. The caller keeps it, and its file, alive for as long as the registration.
struct Region {
  /// A transfer may use any part of these.
  std::span<std::byte> bytes;
  /// A descriptor for these bytes, or -1: a memory file that holds just them, or a device's DMA-BUF.
  int file = -1;
  /// A GPU only for a transport that takes device memory.
  Device device;
  /// Where the bytes start in a DMA-BUF.
  std::uint64_t file_offset = 0;
};

/// A transport's leave to move a region without copying it. It holds on all links of that transport.
class Registration {
 public:
  virtual ~Registration() = default;

  /// The processor cannot touch the region, and so no other transport can move it.
  [[nodiscard]] virtual bool is_on_device() const { return false; }
};

/// Is shown arriving bytes where they lie, in place of a copy, piece by piece. Pieces are cut at multiples of
/// 64 bytes, and the transfer has its length and envelope before the first.
class PieceReader {
 public:
  /// `offset` is the piece's in the message. The piece is valid during the call.
  virtual void read(std::size_t offset, std::span<const std::byte> piece) = 0;

 protected:
  ~PieceReader() = default;
};

/// One send or receive. The caller owns it, and leaves it and its bytes alone while it is pending.
struct Transfer {
  /// The link sets it, and only inside its own calls.
  enum class State : std::uint8_t {
    idle,      ///< Never posted.
    pending,   ///< Posted, and not yet ended.
    done,      ///< A receive has its message. A send will arrive with no more calls at this end.
    too_long,  ///< The message exceeds `bytes`, which are untouched. Later receives fail.
    failed,    ///< Link::failure() says why.
  };

  /// What to send, or the room for a message, which may be shorter than that. It can be empty.
  std::span<std::byte> bytes;
  /// Covers `bytes`, if they are registered with the link's transport. The two ends may differ in that.
  const Registration* registration = nullptr;
  /// For a receive. With one, only the size of `bytes` counts, and they are not touched.
  PieceReader* reader = nullptr;
  /// Given with a send; filled in by a receive that is done or too long.
  Envelope envelope{};
  /// Keeps the processor off registered bytes, so that they may be a GPU's. A small message then takes
  /// longer. A send and its receive must agree on it.
  bool may_be_on_device = false;

  State state = State::idle;
  /// This end copied the bytes through a buffer of the transport. A copy that both ends share, as in shared
  /// memory, counts for the send alone.
  bool staged = false;
  /// The length of the message that a receive met.
  std::uint64_t length = 0;

  /// The link's own while the transfer is pending, to count and queue with. They come with any value.
  std::uint64_t cursor = 0;
  Transfer* next = nullptr;
};

/// A reliable channel to one peer. In each direction, the n-th send meets the n-th receive. Any number of
/// transfers can be pending, and a send may stay so until its receive is posted. One thread at a time uses
/// it. A new link may move nothing until both ends make progress. A link that breaks throws nothing, but
/// fails its transfers.
///
/// Destroying a link cancels and drains: afterwards nothing touches the pending transfers or their bytes. The
/// peer still gets the sends that were done, and then its transfers fail.
class Link {
 public:
  virtual ~Link() = default;

  /// These post a transfer, which is then pending or has ended already. It may have been used before.
  virtual void send(Transfer& transfer) = 0;
  virtual void receive(Transfer& transfer) = 0;

  /// Ends once the device sees all that finished receives have put into the transfer's bytes. Host memory
  /// needs no fence.
  virtual void fence(Transfer& transfer) { transfer.state = Transfer::State::done; }

  /// Does what can be done now, and returns whether that was anything.
  virtual bool progress() = 0;

  /// Has `reasons` end a sleep once progress() has work. This holds until the next call on the link.
  virtual void watch(WaitSet& reasons) = 0;

  /// Comes right before destruction, and ends the receives whose messages have arrived. Only a transport with
  /// Capabilities::eager_bytes needs it.
  virtual void sever() {}

  /// Why transfers fail, in words for a user.
  [[nodiscard]] virtual std::string failure() const = 0;

  /// The devices that it runs over, where there is a choice. Known once a transfer is done.
  [[nodiscard]] virtual std::string route() const { return ""; }

  /// How many paths it uses side by side. Known when the route is.
  [[nodiscard]] virtual std::size_t rails() const { return 1; }

  /// Why it does without one of several paths, if it does. Known when the route is.
  [[nodiscard]] virtual std::string lost_path() const { return ""; }
};

/// Where peers dial. One thread at a time uses it. Destroying it does not harm the links that it accepted.
class Listener {
 public:
  virtual ~Listener() = default;

  /// The same in every call. Any number of peers can dial it.
  [[nodiscard]] virtual Handle handle() const = 0;

  /// The next link that somebody has dialled, or null. Nothing is known about who that is. It may throw.
  virtual std::unique_ptr<Link> accept() = 0;

  /// Has `reasons` end a sleep once accept() has a link.
  virtual void watch(WaitSet& reasons) = 0;
};

/// Safe to use from several threads. Its links, listeners and registrations may outlive it.
class Transport {
 public:
  virtual ~Transport() = default;

  /// 1 to 32 of a-z, 0-9, _ and -. Ranks take equal names for one transport. It lasts as long as this object.
  [[nodiscard]] virtual std::string_view name() const = 0;

  /// The same in every call.
  [[nodiscard]] virtual Capabilities capabilities() const = 0;

  /// Throws if the transport cannot work in this process.
  virtual std::unique_ptr<Listener> listen() = 0;

  /// A link that takes transfers at once. If the listener cannot be reached, this throws or they fail.
  virtual std::unique_ptr<Link> connect(const Handle& handle) = 0;

  /// Null if registering gains nothing here. Throws if it fails; the memory can then still be moved,
  /// by copying.
  virtual std::unique_ptr<Registration> register_memory(const Region& region) = 0;
};

}  // namespace gradwire
