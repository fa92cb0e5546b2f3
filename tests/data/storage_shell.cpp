// Lets a Python test call base/storage.hpp. Each line of input is a JSON array of a function's name and its
// arguments, and the answer is a line with its "result", or with its "error" and that one's "kind".

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/interruption.hpp"
#include "base/storage.hpp"

namespace {

namespace storage = gradwire::storage;
using Json = nlohmann::json;

volatile std::sig_atomic_t has_signal = 0;

std::span<std::byte> bytes_of(std::string& text) { return std::as_writable_bytes(std::span{text}); }

/// As with a live Trainer, a thread is at work while the process exits, which here takes two more writes.
[[noreturn]] void exit_while_writing(const std::string& path) {
  static std::atomic<int> writes = 0;
  std::atexit([] {
    for (const int enough = writes + 2; writes < enough;)
      std::this_thread::sleep_for(gradwire::interruption_poll);
  });
  storage::exists(path);
  std::thread([path] {
    for (;; ++writes) storage::write_file(path, "text");
  }).detach();
  std::exit(EXIT_SUCCESS);
}

class Shell {
 public:
  Json call(const std::string& name, const Json& words) {
    const auto text = [&](int index) { return words.at(index).get<std::string>(); };
    if (name == "exists") return storage::exists(text(1));
    if (name == "is_folder") return storage::is_folder(text(1));
    if (name == "last_change") return storage::last_change(text(1)).count();
    if (name == "folder_of") return storage::folder_of(text(1)).string();
    if (name == "are_same") return storage::are_same(text(1), text(2));
    if (name == "list_folder") return storage::list_folder(text(1));
    if (name == "read_file") return storage::read_file(text(1), 1U << 30U);
    if (name == "read_link") return storage::read_link(text(1)).string();
    if (name == "claim_file") return storage::claim_file(text(1), text(2));
    if (name == "open_file") return (input_ = storage::open_file(text(1)))->size();
    if (name == "read") return read(words.at(1), words.at(2));
    if (name == "exit_while_writing") exit_while_writing(text(1));

    if (name == "write_file")
      storage::write_file(text(1), text(2));
    else if (name == "append_file")
      storage::append_file(text(1), text(2));
    else if (name == "write_link")
      storage::write_link(text(1), text(2));
    else if (name == "duplicate_file")
      storage::duplicate_file(text(1), text(2));
    else if (name == "move")
      storage::move(text(1), text(2));
    else if (name == "make_folder")
      storage::make_folder(text(1));
    else if (name == "remove_file")
      storage::remove_file(text(1));
    else if (name == "remove_folder")
      storage::remove_folder(text(1));
    else if (name == "remove_temporaries")
      storage::remove_temporaries(text(1));
    else if (name == "open_log")
      log_ = storage::open_log(text(1));
    else if (name == "log")
      log_->append(text(1));
    else if (name == "create_file")
      output_ = storage::create_file(text(1));
    else if (name == "pour")
      pour(words.at(1));
    else if (name == "finish")
      output_->finish();
    else if (name == "abandon")
      output_.reset();
    else
      throw std::invalid_argument("no such function");
    return nullptr;
  }

 private:
  [[nodiscard]] std::string read(std::uint64_t offset, std::size_t count) const {
    std::string text(count, '\0');
    input_->read(offset, bytes_of(text));
    return text;
  }

  /// From the open input to the open output, if there is one.
  void pour(std::size_t piece_bytes) {
    std::string piece;
    for (std::uint64_t offset = 0; offset < input_->size(); offset += piece.size()) {
      piece.resize(std::min<std::uint64_t>(piece_bytes, input_->size() - offset));
      input_->read(offset, bytes_of(piece));
      if (output_) output_->append(bytes_of(piece));
    }
  }

  std::unique_ptr<storage::InputFile> input_;
  std::unique_ptr<storage::OutputFile> output_;
  std::unique_ptr<storage::LogFile> log_;
};

Json answer(Shell& shell, const Json& words) {
  try {
    return {{"result", shell.call(words.at(0), words)}};
  } catch (const storage::Unavailable& error) {
    return {{"kind", "Unavailable"}, {"error", error.what()}};
  } catch (const gradwire::IoError& error) {
    return {{"kind", "IoError"}, {"error", error.what()}};
  } catch (const gradwire::Cancelled& error) {
    return {{"kind", "Cancelled"}, {"error", error.what()}};
  }
}

}  // namespace

int main() {
  std::signal(SIGUSR1, [](int) { has_signal = 1; });
  const gradwire::InterruptionScope scope([] { return has_signal != 0; });
  Shell shell;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << answer(shell, Json::parse(line)) << '\n' << std::flush;
}
