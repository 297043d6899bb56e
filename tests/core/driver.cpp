// Runs the core with no Python, on the job that test_builds.py writes to its standard input.
// It writes the name of its kernels on a line, and then the values.

#include <deque>
#include <iostream>
#include <string>
#include <vector>

#include "classifier.h"

namespace {

// A size on a line, and then so many bytes.
std::string read_bytes() {
  size_t size = 0;
  std::cin >> size;
  std::string bytes(size, '\0');
  std::cin.ignore().read(bytes.data(), static_cast<std::streamsize>(size));
  return bytes;
}

}  // namespace

int main() {
  tfgcnn::Stored stored;
  std::deque<std::string> contents;
  std::vector<std::string_view> texts;
  for (std::string kind, name; std::cin >> kind;) {
    if (kind == "setting") {
      std::cin >> name;
      std::cin >> stored.settings[name];
    } else if (kind == "array") {
      int type = 0;
      size_t rows = 0, width = 0;
      std::cin >> name >> type >> rows >> width;
      const auto* data = reinterpret_cast<std::byte*>(contents.emplace_back(read_bytes()).data());
      stored.arrays[name] = {static_cast<tfgcnn::Type>(type), rows, width, data};
    } else {
      texts.emplace_back(contents.emplace_back(read_bytes()));
    }
  }
  const tfgcnn::Classifier classifier(stored, tfgcnn::kBaseline);
  std::vector<float> values(texts.size() * classifier.outputs());
  classifier.predict(texts.data(), texts.size(), {values.data(), nullptr, nullptr, nullptr}, 3);
  std::cout << tfgcnn::kBaseline.name << '\n';
  std::cout.write(reinterpret_cast<char*>(values.data()),
                  static_cast<std::streamsize>(values.size() * sizeof(float)));
}
