#include <array>
#include <csetjmp>
#include <cstdio>
#include <string_view>

// clang-format off
#include <jpeglib.h>  // needs <cstdio> before it, and goes before jerror.h
#include <jerror.h>
// clang-format on

#include "base/fail.hpp"
#include "data/pictures/decode.hpp"

#ifndef JCS_EXTENSIONS
#error "gradwire needs libjpeg-turbo, and this is another libjpeg"
#endif

namespace gradwire::pictures {
namespace {

/// Each scan of a progressive file passes over all pixels, and takes only a few bytes.
constexpr int max_scans = 500;
constexpr int exif_marker = JPEG_APP0 + 1;

/// Inks are stored inverted, as Adobe's programs write them. The result is Pillow's, which uses no profile.
void from_cmyk(std::span<Pixel> row) {
  for (Pixel& pixel : row) {
    const int light = pixel.unused;
    for (std::uint8_t* channel : {&pixel.red, &pixel.green, &pixel.blue})
      *channel = static_cast<std::uint8_t>((*channel * light + 127) / 255);
  }
}

class Decoder {
 public:
  Decoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = on_message;
    call([&] { jpeg_create_decompress(&jpeg_); });
    jpeg_.progress = &progress_;
  }
  ~Decoder() { jpeg_destroy_decompress(&jpeg_); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  Picture decode(Bytes file) {
    call([&] {
      jpeg_mem_src(&jpeg_, file.data(), file.size());
      jpeg_save_markers(&jpeg_, exif_marker, 0xffff);
      jpeg_read_header(&jpeg_, TRUE);
      may_lack_end_ = jpeg_has_multiple_scans(&jpeg_) == FALSE && jpeg_.arith_code == FALSE;
    });
    Picture picture{Raster(jpeg_.image_width, jpeg_.image_height), orientation()};
    const bool has_inks = jpeg_.out_color_space == JCS_CMYK;
    if (!has_inks) jpeg_.out_color_space = JCS_EXT_RGBX;
    call([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        const std::span<Pixel> row = picture.raster.row(jpeg_.output_scanline);
        auto* samples = reinterpret_cast<JSAMPROW>(row.data());
        jpeg_read_scanlines(&jpeg_, &samples, 1);
        if (has_inks) from_cmyk(row);
      }
    });
    return picture;
  }

 private:
  /// libjpeg leaves by longjmp, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void call(const Calls& calls) {
    if (setjmp(escape_) == 0) return calls();
    if (ran_out_) fail("the JPEG file is cut short");
    if (jpeg_.input_scan_number > max_scans) fail("the JPEG file has more than {} scans", max_scans);
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    fail("the JPEG file cannot be decoded: {}", message.data());
  }

  [[nodiscard]] int orientation() const {
    constexpr std::string_view label{"Exif\0\0", 6};
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      if (std::string_view(reinterpret_cast<const char*>(marker->data), marker->data_length)
              .starts_with(label))
        return orientation_in(Bytes(marker->data, marker->data_length).subspan(label.size()));
    }
    return 1;
  }

  static Decoder& of(j_common_ptr jpeg) { return *static_cast<Decoder*>(jpeg->client_data); }

  [[noreturn]] static void give_up(j_common_ptr jpeg) { std::longjmp(of(jpeg).escape_, 1); }

  /// After most warnings libjpeg would go on with grey or shifted pixels.
  static void on_message(j_common_ptr jpeg, int level) {
    if (level >= 0) return;
    switch (jpeg->err->msg_code) {
      case JWRN_ADOBE_XFORM:
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return;
      case JWRN_JPEG_EOF:
        of(jpeg).ran_out_ = true;
        if (of(jpeg).may_lack_end_) return;
        [[fallthrough]];
      default:
        give_up(jpeg);
    }
  }

  static void limit_scans(j_common_ptr jpeg) {
    if (of(jpeg).jpeg_.input_scan_number > max_scans) give_up(jpeg);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  std::jmp_buf escape_{};
  /// In a single Huffman scan, another warning tells whether more than the closing marker is missing.
  bool may_lack_end_ = false;
  bool ran_out_ = false;
};

}  // namespace

Picture decode_jpeg(Bytes file) { return Decoder().decode(file); }

}  // namespace gradwire::pictures
