#include "transport/shm/slot_writer.hpp"

#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "transport/shm/segment.hpp"

namespace gradwire::shm {
namespace {

void copy_slot(std::byte* bulk, const std::byte* from, [[maybe_unused]] Stores stores) {
#if defined(__x86_64__)
  if (stores == Stores::streamed) {
#pragma GCC unroll 4
    for (std::size_t offset = 0; offset < slot_bytes; offset += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(bulk + offset),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + offset)));
    }
    _mm_sfence();
    return;
  }
#endif
  std::memcpy(bulk, from, slot_bytes);
}

}  // namespace

void StoreContest::advance(Duration spent) {
  if (is_timed() && next() == Stores::cached) cached_ = spent;
  // Streaming must win clearly, since it also costs the reader, and the other ranks, memory bandwidth.
  if (is_timed() && next() == Stores::streamed && spent * 5 < cached_ * 4) ++streamed_wins_;
  position_ = (position_ + 1) % period;
  if (position_ != 2 * pairs) return;
  winner_ = streamed_wins_ > pairs / 2 ? Stores::streamed : Stores::cached;
  streamed_wins_ = 0;
}

void write_slot(std::byte* bulk, const std::byte* from, StoreContest& contest) {
  const auto now = [&] { return contest.is_timed() ? Clock::now() : Instant{}; };
  const Instant start = now();
  copy_slot(bulk, from, contest.next());
  contest.advance(now() - start);
}

}  // namespace gradwire::shm
