#include "tensor/safetensors.hpp"

#include <algorithm>

#include <gradwire/layers.hpp>

#include "support/catch.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace gradwire {
namespace {

using Floats = std::vector<float>;

std::string file_with(const std::string& header, std::size_t payload_bytes) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(payload_bytes, '\0');
}

std::string read_error(const Scratch& folder, const std::string& bytes, Checksum required = Checksum::no) {
  return error_of<IoError>([&] { read_safetensors(folder.write("bad.safetensors", bytes), required); });
}

Safetensors small_content() {
  return {.tensors = {{"a", Tensor::copy_of<std::uint8_t>({1, 2, 3}, {3})},
                      {"empty", Tensor::zeros({0, 2})},
                      {"w", Tensor::copy_of({0.5F, -2.F}, {2, 1})}},
          .metadata = {{"step", "12"}}};
}

TEST_CASE("tensors and metadata survive a round trip") {
  const Scratch folder;
  Safetensors written = small_content();
  written.tensors["größe \"1\"\n"] = Tensor::copy_of<std::int64_t>({-7}, {});
  written.tensors["channels last"] = max_pool2d(Tensor::uniform({2, 3, 4, 4}), 2);
  written.metadata["note"] = "{[\\]}";
  write_safetensors(folder / "a", written, GENERATE(Checksum::no, Checksum::yes));

  const Safetensors read = read_safetensors(folder / "a");
  CHECK(read.metadata == written.metadata);
  REQUIRE(read.tensors.size() == written.tensors.size());
  for (const auto& [name, tensor] : written.tensors) {
    const Tensor expected = tensor.contiguous();
    const Tensor& actual = read.tensors.at(name);
    CHECK(actual.dtype() == expected.dtype());
    CHECK(to_string(actual.shape()) == to_string(expected.shape()));
    CHECK(std::ranges::equal(actual.bytes(), expected.bytes()));
  }
}

TEST_CASE("with a checksum, every flipped bit and every cut is noticed") {
  const Scratch folder;
  write_safetensors(folder / "good", small_content(), Checksum::yes);
  const std::string good = content_of(folder / "good");
  REQUIRE(read_error(folder, good, Checksum::yes) == "no error");
  for (std::size_t at = 0; at < good.size(); ++at) {
    CAPTURE(at);
    REQUIRE_THAT(read_error(folder, good.substr(0, at)), has_text("bad.safetensors: "));
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = good;
      damaged[at] = static_cast<char>(damaged[at] ^ (1 << bit));
      REQUIRE_THAT(read_error(folder, damaged, Checksum::yes), has_text("bad.safetensors: "));
    }
  }
}

TEST_CASE("a header is checked before anything is allocated") {
  const auto one = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return R"("w":{"dtype":)" + dtype + R"(,"shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const auto floats = [&](const std::string& shape, const std::string& offsets, std::size_t bytes) {
    return file_with("{" + one("\"F32\"", shape, offsets) + "}", bytes);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {floats("[2]", "[0,8]", 8), "no error"},
      {"", "too few"},
      {"PK\3\4 a PyTorch archive", "not a safetensors file"},
      {file_with("[1]", 0), "not a JSON object"},
      {file_with(std::string(2 << 20, '['), 0), "more than 1048576 opening brackets"},
      {file_with(std::string(200'000, '[') + std::string(200'000, ']'), 0), "not a JSON object"},
      {file_with(R"({"__metadata__":{"step":1}})", 0), "not a map of strings"},
      {file_with(R"({"w":3})", 0), "tensor \"w\": it has no \"dtype\""},
      {file_with("{" + one("\"F8_E5M2\"", "[4]", "[0,4]") + "}", 4), "F8_E5M2 is not supported"},
      {floats("[-2]", "[0,8]", 8), "\"shape\" is not a list of counts"},
      {floats("[2.5]", "[0,8]", 8), "\"shape\" is not a list of counts"},
      {floats("[1,1,1,1,1,1,1,1,2]", "[0,8]", 8), "axes"},
      {floats("[4294967296,4294967296]", "[0,0]", 0), "tensor \"w\""},
      {floats("[1099511627776]", "[0,4398046511104]", 8), "cut short"},
      {floats("[2]", "[0,18446744073709551615]", 8), "\"data_offsets\" is not a list of counts"},
      {floats("[2]", "[8,0]", 8), "do not span the 8 bytes"},
      {floats("[2]", "[8]", 8), "do not span the 8 bytes"},
      {floats("[2]", "[4,12]", 12), "leaves a gap"},
      {floats("[2]", "[0,8]", 9), "1 bytes follow"},
      {file_with(
           R"({"v":{"dtype":"U8","shape":[8],"data_offsets":[0,8]},)" + one("\"F32\"", "[2]", "[0,8]") + "}",
           8),
       "overlaps"},
  };
  const Scratch folder;
  for (const auto& [bytes, cause] : cases) CHECK_THAT(read_error(folder, bytes), has_text(cause));
  CHECK_THAT(read_error(folder, cases[0].first, Checksum::yes), has_text("no checksum"));
}

TEST_CASE("what could not be read back is not written") {
  const Scratch folder;
  const auto write_error = [&](const Safetensors& content) {
    return error_of<IoError>([&] { write_safetensors(folder / "a", content); });
  };
  CHECK_THAT(write_error({.tensors = {{"__metadata__", Tensor::zeros({1})}}}), has_text("reserved"));
  CHECK_THAT(write_error({.metadata = {{"path", "\xff"}}}), has_text("not UTF-8"));
  CHECK_THAT(write_error({.metadata = {{"big", std::string(max_safetensors_header_bytes, 'x')}}}),
             has_text("too large"));
  CHECK(std::filesystem::is_empty(folder.path()));
}

struct Net : Module {
  explicit Net(std::int64_t outputs = 2) : head(add<Linear>("head", 3, outputs)) {}

  Conv2d& stem = add<Conv2d>("stem", 2, 1, Size2d{1, 2}, ConvOptions{}, Bias::no);
  Linear& head;
};

TEST_CASE("the stored weights format still loads, and is still what is written") {
  const std::filesystem::path fixture = STORED_WEIGHTS;
  Net net;
  load_weights(net, fixture);
  CHECK(net.stem.weight().to_vector() == Floats{1, 2, 3, 4});
  CHECK(net.head.weight().to_vector() == Floats{0.5, -0.5, 1.5, -1.5, 2.5, -2.5});
  CHECK(net.head.bias().to_vector() == Floats{10, 20});
  CHECK(net.head.bias().requires_grad());

  const Scratch folder;
  save_weights(net, folder / "again");
  CHECK(content_of(folder / "again") == content_of(fixture));
}

TEST_CASE("weights that do not fit are all named, and change nothing") {
  const Scratch folder;
  save_weights(Net(4), folder / "wide");
  Safetensors content = read_safetensors(folder / "wide");
  content.tensors["extra"] = content.tensors.extract("head.bias").mapped();
  write_safetensors(folder / "wide", content);

  Net net;
  const Floats before = net.stem.weight().to_vector();
  CHECK_THAT(error_of([&] { load_weights(net, folder / "wide"); }),
             has_text("\"head.weight\" is float32 [4, 3] in the file and float32 [2, 3] in the model") &&
                 has_text("\"head.bias\" is missing") && has_text("\"extra\" is not in the model"));
  CHECK(net.stem.weight().to_vector() == before);
}

}  // namespace
}  // namespace gradwire
