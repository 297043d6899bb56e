// Bytes to tokens and their hashes, as tfgcnn/export/onnx/tokenizer.py splits them.

#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "buffer.h"
#include "characters.h"
#include "stored.h"

namespace tfgcnn {

// A token's symbols. Each is a code point plus 1.
struct Symbols {
  const uint32_t *begin, *end;
};

class Tokens {
 public:
  size_t size() const { return size_; }
  bool is_truncated() const { return is_truncated_; }
  const uint64_t* hashes() const { return hashes_.data() + 1; }

  Symbols symbols(size_t token) const {
    const uint32_t* begin = &symbols_[starts_[token + 1]];
    const uint32_t* end = &symbols_[starts_[token + 2]];
    while (end > begin && end[-1] == 0) --end;  // The spaces after it.
    return {begin, end};
  }

 private:
  friend class Tokenizer;

  Buffer<uint32_t> symbols_;
  // The first of each is for any spaces before the first token.
  Buffer<uint32_t> starts_;
  Buffer<uint64_t> hashes_;
  size_t size_ = 0;
  bool is_truncated_ = false;
};

class Tokenizer {
 public:
  explicit Tokenizer(const Stored& stored)
      : characters_(stored),
        factors_(stored.keys("words.factors")),
        max_length_(stored.size("max_length", 1)),
        most_bytes_(stored.size("most_text_bytes", kFewBytes, size_t{1} << 27)) {
    require(factors_.size() == kPlaces, "words.factors", "has the wrong shape");
    for (uint32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = with_role(code);
  }

  // Of a long text it reads a start that has over `max_length` tokens.
  void split(std::string_view text, Tokens& tokens) const {
    for (size_t size = kFewBytes + 16 * max_length_;; size *= 2) {
      size = std::min(size, most_bytes_);
      const bool is_whole = text.size() <= size;
      const bool is_settled = split_all(is_whole ? text : start_of(text, size), tokens);
      if (is_whole || (tokens.is_truncated_ && is_settled)) return;
      if (size == most_bytes_) break;
    }
    tokens.is_truncated_ = true;
  }

  bool is_digit(uint32_t symbol) const {
    return symbol > 0 && characters_[symbol - 1].is(Character::kDigit);
  }

 private:
  static constexpr size_t kPlaces = 1024, kFewBytes = 1024;
  // A character's role lies above its symbol. A space, or a mark on a symbol, has none.
  static constexpr uint32_t kLetter = 1U << 24, kAlone = 2U << 24, kSymbol = kLetter - 1;

  // Cuts at a space if one is near, and otherwise between two characters.
  static std::string_view start_of(std::string_view text, size_t size) {
    const size_t space = text.rfind(' ', size - 1);
    if (space != std::string_view::npos && space >= size / 2) return text.substr(0, space);
    for (size_t end = size; end > size - 4; --end) {
      if ((text[end] & 0xC0) != 0x80) return text.substr(0, end);
    }
    return text.substr(0, size);
  }

  uint32_t with_role(uint32_t code) const {
    const Character& character = characters_[code];
    const uint32_t role = character.is(Character::kAlone) ? kAlone : kLetter;
    const uint32_t unless_space = -uint32_t{!character.is(Character::kSpace)};
    return ((code + character.to_lower + 1) | role) & unless_space;
  }

  // Returns false if more text could change a token that is not the last.
  bool split_all(std::string_view text, Tokens& tokens) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    uint8_t any = 0;
    for (size_t i = 0; i < text.size(); ++i) any |= bytes[i];
    if (any < ascii_.size()) {
      const uint32_t* ascii = ascii_.data();
      tokens.symbols_.with_room(text.size() + 1);
      cut(text.size(), [=](size_t i) { return ascii[bytes[i]]; }, tokens);
      return true;
    }
    const size_t size = characters_.normalise(text, tokens.symbols_);
    uint32_t* codes = tokens.symbols_.with_room(size + 1);
    const bool is_settled = give_roles(codes, codes + size);
    cut(size, [=](size_t i) { return codes[i]; }, tokens);
    return is_settled;
  }

  // A mark joins what stands alone before it. A capital sigma is final if a cased letter comes
  // before it, and none after.
  bool give_roles(uint32_t* codes, uint32_t* end) const {
    constexpr uint32_t kSigma = 0x3A3, kFinalSigma = 0x3C2;
    const auto counts = [&](uint32_t code) { return !characters_[code].is(Character::kIgnorable); };
    bool after_alone = false, is_settled = true;
    const uint32_t* after_sigmas = end;
    while (after_sigmas > codes && after_sigmas[-1] != kSigma) --after_sigmas;
    for (bool after_cased = false; codes < end; ++codes) {
      const uint32_t code = *codes;
      const Character& character = characters_[code];
      *codes = with_role(code);
      if (codes < after_sigmas) {
        if (code == kSigma && after_cased) {
          const uint32_t* next = std::find_if(codes + 1, end, counts);
          is_settled = next < end;
          if (next == end || !characters_[*next].is(Character::kCased)) {
            *codes = (kFinalSigma + 1) | kLetter;
          }
        }
        if (counts(code)) after_cased = character.is(Character::kCased);
      }
      if (character.is(Character::kMark) && after_alone) {
        *codes &= kSymbol;
      } else {
        after_alone = *codes >= kAlone;
      }
    }
    return is_settled;
  }

  // A token's hash is the sum of its symbols, each times the factor for its place. The loop has no
  // branch at a word's end, which the processor would guess wrong for most words.
  // The symbols must have room already, since `read` may point into them.
  template <typename Read>
  void cut(size_t size, Read read, Tokens& tokens) const {
    const size_t most = std::min(size, max_length_);
    uint32_t* symbols = tokens.symbols_.data();
    uint32_t* starts = tokens.starts_.with_room(most + 3);
    uint64_t* hashes = tokens.hashes_.with_room(most + 2);
    const uint64_t* factors = factors_.data();
    uint64_t count = 0, place = 0, hash = 0;
    uint32_t before = 0;
    for (size_t i = 0; i < size && count <= most; ++i) {
      const uint32_t character = read(i), symbol = character & kSymbol;
      // A letter starts a token unless it follows a letter.
      const uint64_t is_start = character > (before & kLetter) + kSymbol;
      const uint64_t unless_start = is_start - 1;
      before = character;
      starts[count + 1] = i;
      count += is_start;
      place = (place & unless_start) + 1;
      hash = (hash & unless_start) + symbol * factors[place % kPlaces];
      hashes[count] = hash;
      symbols[i] = symbol;
    }
    starts[count + 1] = size;
    tokens.size_ = std::min<size_t>(count, most);
    tokens.is_truncated_ = count > most;
  }

  Characters characters_;
  std::array<uint32_t, 0x80> ascii_{};
  std::vector<uint64_t> factors_;
  size_t max_length_, most_bytes_;
};

}  // namespace tfgcnn
