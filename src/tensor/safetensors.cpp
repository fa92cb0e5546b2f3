#include "tensor/safetensors.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "base/json_brackets.hpp"
#include "base/storage.hpp"
#include "tensor/outline.hpp"

namespace gradwire {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

using Json = nlohmann::json;
using HeaderLength = std::uint64_t;

constexpr const char* metadata_key = "__metadata__";
constexpr const char* checksum_key = "gradwire_crc32";

struct TypeName {
  DType dtype;
  std::string_view name;
};

constexpr std::array<TypeName, 11> type_names{{{DType::int8, "I8"},
                                               {DType::uint8, "U8"},
                                               {DType::uint8, "BOOL"},
                                               {DType::int32, "I32"},
                                               {DType::uint32, "U32"},
                                               {DType::int64, "I64"},
                                               {DType::uint64, "U64"},
                                               {DType::float16, "F16"},
                                               {DType::bfloat16, "BF16"},
                                               {DType::float32, "F32"},
                                               {DType::float64, "F64"}}};

std::string_view name_of(DType dtype) { return std::ranges::find(type_names, dtype, &TypeName::dtype)->name; }

DType dtype_named(const std::string& name) {
  const auto* found = std::ranges::find(type_names, name, &TypeName::name);
  if (found == type_names.end()) fail("its dtype {} is not supported; convert it to F32", name);
  return found->dtype;
}

/// Of the content and not of the file, so that it holds if another library lays the file out anew.
std::string checksum_of(const Safetensors& content) {
  uLong crc = 0;
  const auto add = [&](const auto& range) {
    const storage::Bytes bytes = std::as_bytes(std::span{range.begin(), range.end()});
    const std::uint64_t length = bytes.size();
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(&length), sizeof length);
    // A null pointer would make zlib start again.
    if (length > 0) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), length);
  };
  for (const auto& [key, value] : content.metadata) {
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : content.tensors) {
    add(name);
    add(name_of(tensor.dtype()));
    add(tensor.shape());
    add(tensor.bytes());
  }
  return fmt::format("{:08x}", crc);
}

/// One tensor in the header. Its offsets count from the header's end.
struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::uint64_t begin;
  std::uint64_t end;
};

/// Wider types come first, which aligns every tensor for readers that map the file.
std::vector<Entry> lay_out(const Safetensors& content) {
  std::vector<Entry> entries;
  std::uint64_t offset = 0;
  for (const std::size_t width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : content.tensors) {
      if (size_of(tensor.dtype()) != width) continue;
      entries.push_back({name, tensor.dtype(), tensor.shape(), offset, offset + tensor.bytes().size()});
      offset = entries.back().end;
    }
  }
  return entries;
}

std::string header_text(const std::vector<Entry>& entries,
                        const std::map<std::string, std::string>& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  for (const Entry& entry : entries) {
    header[entry.name] = {{"dtype", name_of(entry.dtype)},
                          {"shape", std::vector(entry.shape.begin(), entry.shape.end())},
                          {"data_offsets", {entry.begin, entry.end}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail("a tensor's name or the metadata is not UTF-8");
  }
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > max_safetensors_header_bytes || has_too_many_brackets(text))
    fail("a header of {} bytes is too large to be read back", text.size());
  return text;
}

/// What a clone has in place of the weights, if Git LFS is not installed.
bool is_lfs_pointer(const storage::InputFile& input) {
  constexpr std::string_view mark = "version https://git-lfs";
  std::string start(std::min<std::uint64_t>(mark.size(), input.size()), '\0');
  input.read(0, std::as_writable_bytes(std::span{start}));
  return start == mark;
}

std::string read_header_text(const storage::InputFile& input) {
  HeaderLength length = 0;
  if (input.size() < sizeof length) fail("{} bytes are too few for a safetensors file", input.size());
  input.read(0, std::as_writable_bytes(std::span{&length, 1}));
  if (length > max_safetensors_header_bytes) {
    if (is_lfs_pointer(input)) fail("it is a pointer of Git LFS, and `git lfs pull` fetches the file itself");
    fail("it is damaged or not a safetensors file: its header claims {} bytes, and the limit is {}", length,
         max_safetensors_header_bytes);
  }
  if (length > input.size() - sizeof length) fail("the file is cut short, within its header");
  std::string text(length, '\0');
  input.read(sizeof length, std::as_writable_bytes(std::span{text}));
  return text;
}

Json parse_header(const std::string& text) {
  require_few_brackets(text, "its header");
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  // The parser takes a zero byte for the end of the text, and ignores the rest.
  if (!header.is_object() || text.find('\0') != std::string::npos)
    fail("it is damaged or not a safetensors file: its header is not a JSON object");
  return header;
}

std::vector<std::int64_t> counts_in(const Json& description, const char* key) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<std::int64_t>(value.get<std::uint64_t>());
  };
  const auto list = description.find(key);
  if (list == description.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
    fail("its \"{}\" is not a list of counts", key);
  }
  return list->get<std::vector<std::int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& description) try {
  const auto type = description.find("dtype");
  if (type == description.end() || !type->is_string()) fail("it has no \"dtype\"");
  const DType dtype = dtype_named(type->get<std::string>());
  const Shape shape(counts_in(description, "shape"));
  const std::vector<std::int64_t> offsets = counts_in(description, "data_offsets");
  const std::int64_t bytes = shape.elements() * static_cast<std::int64_t>(size_of(dtype));
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    fail("its \"data_offsets\" do not span the {} bytes of {} {}", bytes, to_string(dtype), to_string(shape));
  }
  return {name, dtype, shape, static_cast<std::uint64_t>(offsets[0]), static_cast<std::uint64_t>(offsets[1])};
} catch (const InvalidArgument& error) {
  fail("tensor \"{}\": {}", name, error.what());
}

std::map<std::string, std::string> parse_metadata(const Json& metadata) {
  if (metadata.is_null()) return {};
  const auto is_string = [](const Json& value) { return value.is_string(); };
  if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_string)) {
    fail("its metadata is not a map of strings");
  }
  return metadata.get<std::map<std::string, std::string>>();
}

/// Tensors that tile the file exactly cannot ask for more memory than its size.
void require_tiling(std::vector<Entry>& entries, std::uint64_t available) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) fail("tensor \"{}\" overlaps the one before it, or leaves a gap", entry.name);
    end = entry.end;
  }
  if (end > available)
    fail("the file is cut short: its tensors need {} bytes, and {} are there", end, available);
  if (end < available) fail("{} bytes follow the last tensor", available - end);
}

struct Header {
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
  /// Where it ends in the file.
  std::uint64_t end;
};

Header read_header(const storage::InputFile& input) {
  const std::string text = read_header_text(input);
  const Json fields = parse_header(text);
  Header header{.end = sizeof(HeaderLength) + text.size()};
  for (const auto& [name, description] : fields.items()) {
    if (name == metadata_key) {
      header.metadata = parse_metadata(description);
    } else {
      header.entries.push_back(parse_entry(name, description));
    }
  }
  require_tiling(header.entries, input.size() - header.end);
  return header;
}

DType widened(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

template <Half Narrow>
void read_widening(const storage::InputFile& input, std::uint64_t offset, std::span<float> into) {
  std::vector<Narrow> buffer(std::min<std::size_t>(into.size(), 1 << 18));
  while (!into.empty()) {
    const std::span<Narrow> piece = std::span{buffer}.first(std::min(buffer.size(), into.size()));
    input.read(offset, std::as_writable_bytes(piece));
    std::ranges::transform(piece, into.begin(), [](Narrow value) { return static_cast<float>(value); });
    offset += piece.size_bytes();
    into = into.subspan(piece.size());
  }
}

Safetensors read_content(const storage::InputFile& input) {
  const Header header = read_header(input);
  Safetensors content{.metadata = header.metadata};
  for (const Entry& entry : header.entries) {
    const Tensor& tensor = content.tensors[entry.name] =
        Tensor::empty(entry.shape, widened(entry.dtype), Device::cpu());
    const std::uint64_t offset = header.end + entry.begin;
    if (entry.dtype == DType::float16) {
      read_widening<Float16>(input, offset, tensor.values());
    } else if (entry.dtype == DType::bfloat16) {
      read_widening<BFloat16>(input, offset, tensor.values());
    } else {
      input.read(offset, tensor.bytes());
    }
  }
  return content;
}

}  // namespace

std::string write_safetensors(const std::filesystem::path& file, const Safetensors& content,
                              Checksum checksum) {
  return storage::blaming(file, [&] {
    if (content.tensors.contains(metadata_key)) fail("the name {} is reserved", metadata_key);
    if (content.metadata.contains(checksum_key)) fail("the name {} is reserved", checksum_key);
    Safetensors stored = content;
    for (auto& [name, tensor] : stored.tensors) tensor = tensor.detach().contiguous().to(Device::cpu());
    if (checksum == Checksum::yes) stored.metadata.emplace(checksum_key, checksum_of(stored));

    const std::vector<Entry> entries = lay_out(stored);
    const std::string header = header_text(entries, stored.metadata);
    const HeaderLength length = header.size();
    std::vector<storage::Bytes> pieces{std::as_bytes(std::span{&length, 1}),
                                       std::as_bytes(std::span{header})};
    for (const Entry& entry : entries) pieces.emplace_back(stored.tensors.at(entry.name).bytes());
    storage::write_file(file, pieces);
    return checksum == Checksum::yes ? stored.metadata.at(checksum_key) : std::string();
  });
}

Safetensors read_safetensors(const std::filesystem::path& file, Checksum required) {
  return storage::blaming(file, [&] {
    Safetensors content = read_content(*storage::open_file(file));
    const auto recorded = content.metadata.extract(checksum_key);
    if (!recorded && required == Checksum::yes) fail("it is damaged or not gradwire's: it has no checksum");
    if (recorded && recorded.mapped() != checksum_of(content)) {
      fail("it is damaged: its content does not match its checksum ({} in the metadata)", checksum_key);
    }
    if (recorded) content.checksum = recorded.mapped();
    return content;
  });
}

std::map<std::string, Tensor> outline_safetensors(const std::filesystem::path& file) {
  return storage::blaming(file, [&] {
    std::map<std::string, Tensor> outlines;
    for (const Entry& entry : read_header(*storage::open_file(file)).entries)
      outlines.emplace(entry.name, outline(entry.shape, widened(entry.dtype)));
    return outlines;
  });
}

std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& file) {
  return storage::blaming(file, [&] { return read_header(*storage::open_file(file)).metadata; });
}

}  // namespace gradwire
