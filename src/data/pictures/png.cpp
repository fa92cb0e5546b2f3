#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <new>
#include <string_view>

#include "base/fail.hpp"
#include "data/pictures/decode.hpp"

namespace gradwire::pictures {
namespace {

class Decoder {
 public:
  explicit Decoder(Bytes file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~Decoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  Picture decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    call([&] { read_header(); });
    Picture picture{Raster(png_get_image_width(png_, info_), png_get_image_height(png_, info_))};
    call([&] { read_rows(picture.raster); });
    try {
      call([&] { png_read_end(png_, info_); });  // the EXIF data may follow the pixels
    } catch (const InvalidArgument&) {
      if (!lacks_only_the_end()) throw;
    }
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) != 0) picture.orientation = orientation_in({exif, size});
    return picture;
  }

 private:
  /// libpng leaves by longjmp, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) return calls();
    if (ran_out_) fail("the PNG file is cut short");
    fail("the PNG file cannot be decoded: {}", message_.data());
  }

  void read_header() {
    png_set_read_fn(png_, this, supply);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // a Raster's come with a better message
    // Texts and profiles are of no use here, and may inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"),
                                1);
    png_read_info(png_, info_);
  }

  /// Alpha lands in the unused byte.
  void read_rows(Raster& raster) {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_filler(png_, 0xff, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != raster.row(0).size_bytes()) png_error(png_, "unknown kind of pixel");
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t y = 0; y < raster.view().height; ++y)
        png_read_row(png_, reinterpret_cast<png_bytep>(raster.row(y).data()), nullptr);
    }
  }

  /// The file stops between two chunks, or within IEND, which holds nothing.
  [[nodiscard]] bool lacks_only_the_end() const {
    constexpr png_uint_32 iend = 0x49'45'4e'44;
    return ran_out_ && !lacks_exif_ &&
           ((png_get_io_state(png_) & PNG_IO_CHUNK_HDR) != 0 || png_get_io_chunk_type(png_) == iend);
  }

  static void supply(png_structp png, png_bytep into, std::size_t count) {
    Decoder& self = *static_cast<Decoder*>(png_get_io_ptr(png));
    self.ran_out_ = count > self.rest_.size();
    if (self.ran_out_) png_longjmp(png, 1);
    std::copy_n(self.rest_.data(), count, into);
    self.rest_ = self.rest_.subspan(count);
    // libpng would allocate all that this chunk claims, before it reads any.
    const bool starts_exif = (png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 && count == 8 &&
                             std::memcmp(into + 4, "eXIf", 4) == 0;
    self.ran_out_ = self.lacks_exif_ = starts_exif && png_get_uint_32(into) > self.rest_.size();
    if (self.ran_out_) png_longjmp(png, 1);
  }

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto& kept = static_cast<Decoder*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  Bytes rest_;
  std::array<char, 256> message_{};
  bool ran_out_ = false;
  bool lacks_exif_ = false;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Picture decode_png(Bytes file) { return Decoder(file).decode(); }

}  // namespace gradwire::pictures
