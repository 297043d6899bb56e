// A text as its distinct words, numbered as tfgcnn/export/onnx/words.py does it.

#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "buffer.h"
#include "keys.h"
#include "stored.h"
#include "tokenizer.h"

namespace tfgcnn {

// The start of a word, between a mark for its start and one for its end.
class Spelling {
 public:
  static constexpr size_t kLongestWord = 30, kLongest = kLongestWord + 2;
  static constexpr size_t kShortestRun = 2, kLongestRun = 5;
  static constexpr size_t kMostRuns = kLongest * (kLongestRun - kShortestRun + 1);

  explicit Spelling(Symbols word)
      : size_(std::min<size_t>(word.end - word.begin, kLongestWord) + 2) {
    constexpr uint32_t kWordStart = '\x02' + 1, kWordEnd = '\x03' + 1;
    symbols_[0] = kWordStart;
    std::copy_n(word.begin, size_ - 2, symbols_ + 1);
    symbols_[size_ - 1] = kWordEnd;
  }

  // Writes the key of each run of characters, and returns how many there are.
  size_t runs(uint64_t* keys) const {
    // Each run's key follows from that of the run which starts one place later.
    uint64_t by_length[kLongestRun + 1] = {};
    size_t count = 0;
    for (size_t length = 1; length <= size_; ++length) {
      const uint64_t symbol = symbols_[size_ - length];
      for (size_t n = kLongestRun; n > 0; --n) by_length[n] = symbol + kBase * by_length[n - 1];
      for (size_t n = kShortestRun; n <= kLongestRun; ++n) {
        keys[count] = by_length[n];
        count += n <= length;
      }
    }
    return count;
  }

  // Takes the longest piece at the start, and so on. It skips what no piece covers.
  size_t pieces(const KeyTable& table, uint32_t* rows) const {
    size_t count = 0;
    for (size_t start = 0, length = 0; start < size_; start += std::max<size_t>(length, 1)) {
      uint64_t keys[kLongest + 1] = {}, power = 1;
      for (length = 0; start + length < size_; ++length, power *= kBase) {
        keys[length + 1] = keys[length] + symbols_[start + length] * power;
        table.prefetch(keys[length + 1]);
      }
      while (length > 0 && !table.find(keys[length]).exists()) --length;
      if (length > 0) rows[count++] = table.find(keys[length]).row;
    }
    return count;
  }

 private:
  size_t size_;
  uint32_t symbols_[kLongest];
};

struct Text {
  Tokens tokens;
  Counter words;             // Of the tokens' hashes.
  Buffer<uint32_t> numbers;  // Of the words.
  // The key of each token with the one before it, and then of the last with the text's end.
  Buffer<uint64_t> pairs;

  size_t pair_count() const { return tokens.size() > 0 ? tokens.size() + 1 : 0; }
  Symbols symbols(size_t word) const { return tokens.symbols(words[word].place); }
};

// A stranger's number is 0 and the text's edge has 1. The vocabulary's words follow, with their
// ids, and then the rare words, which have n-grams but no vector.
class Vocabulary {
 public:
  static constexpr uint32_t kStranger = 0, kEdge = 1, kFirstWord = 2, kUnknownId = 1;

  explicit Vocabulary(const Stored& stored)
      : tokenizer_(stored),
        table_(stored, "words.hashes"),
        ids_(stored.size("words.ids", kFirstWord, size())),
        summed_ids_(stored.size("words.summed_ids", 0, ids_)),
        number_id_(stored.size("words.number_id", 0, ids_ - 1)) {
    if (!stored.has("words.keys")) return;
    keys_ = stored.keys("words.keys");
    keys_.insert(keys_.begin(), kMixer);  // Any key will do for a stranger, who is in no pair.
    require(keys_.size() == size(), "words.keys", "has the wrong shape");
  }

  size_t size() const { return kFirstWord + table_.size(); }
  size_t ids() const { return ids_; }
  size_t summed_ids() const { return summed_ids_; }
  bool has_keys() const { return !keys_.empty(); }
  uint64_t key(uint32_t number) const { return keys_[number]; }

  uint32_t id(uint32_t number) const {
    return number >= kFirstWord && number < ids_ ? number : kUnknownId;
  }

  // Whether the tables lack the sums over its spelling. A long number has no spelling.
  bool is_spelled(uint32_t number) const {
    return number == kStranger || (number >= summed_ids_ && number != number_id_);
  }

  void read(std::string_view bytes, Text& text) const {
    tokenizer_.split(bytes, text.tokens);
    const size_t length = text.tokens.size();
    for (size_t token = 0; token < length; ++token) table_.prefetch(text.tokens.hashes()[token]);
    text.words.count(text.tokens.hashes(), length);
    uint32_t* numbers = text.numbers.with_room(length);
    for (size_t word = 0; word < text.words.size(); ++word) {
      const Found found = table_.find(text.words[word].key);
      numbers[word] = (kFirstWord + found.row) & -uint32_t{found.exists()};
      if (number_id_ > 0 && numbers[word] == kStranger && is_long_number(text.symbols(word))) {
        numbers[word] = number_id_;
      }
    }
    if (!has_keys()) return;
    uint64_t* pairs = text.pairs.with_room(length + 1);
    uint64_t before = keys_[kEdge];
    for (size_t token = 0; token < length; ++token) {
      const uint64_t own = keys_[numbers[text.words.index_at(token)]];
      pairs[token] = before * kBase + own;
      before = own;
    }
    pairs[length] = before * kBase + keys_[kEdge];
  }

 private:
  // As tfgcnn/engine/text/long_numbers.py.
  bool is_long_number(Symbols word) const {
    constexpr ptrdiff_t kFewestDigits = 6, kFewestInAGroup = 3;
    const ptrdiff_t digits = std::count_if(
        word.begin, word.end, [this](uint32_t symbol) { return tokenizer_.is_digit(symbol); });
    return digits >= (digits == word.end - word.begin ? kFewestInAGroup : kFewestDigits);
  }

  Tokenizer tokenizer_;
  KeyTable table_;
  uint32_t ids_, summed_ids_, number_id_;
  std::vector<uint64_t> keys_;
};

}  // namespace tfgcnn
