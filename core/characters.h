// UTF-8 to normalised code points, and what each is to the tokenizer, by the model's own tables.

#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "buffer.h"
#include "stored.h"

namespace tfgcnn {

constexpr uint32_t kCodes = 0x110000;

struct Character {
  // The bits of `kind`. All but the last are those of tfgcnn/inference/unicode.py.
  static constexpr uint8_t kSpace = 1, kAlone = 2, kMark = 4, kCased = 8, kIgnorable = 16;
  static constexpr uint8_t kDigit = 32;

  int32_t to_lower;      // What to add to its code.
  uint16_t replacement;  // Counted from 1, or 0 if normalising keeps it.
  uint8_t rank;          // Among the marks on one letter.
  uint8_t kind;

  bool is(uint8_t bits) const { return (kind & bits) != 0; }
};

class Characters {
 public:
  explicit Characters(const Stored& stored)
      : pool_(stored.indices("unicode.pool", kCodes)),
        pool_bounds_(stored.bounds("unicode.pool_sizes", pool_.size())) {
    set_kinds(stored);
    set_each(stored, "unicode.upper", stored.indices("unicode.lower", kCodes),
             [](Character& character, uint32_t code, uint32_t lower) {
               character.to_lower = static_cast<int32_t>(lower - code);
             });
    set_each(stored, "unicode.marks", stored.indices("unicode.mark_ranks", 256),
             [](Character& character, uint32_t, uint32_t rank) { character.rank = rank; });
    const std::vector<uint32_t> replaced = stored.indices("unicode.replaced", kCodes);
    require(replaced.size() + 1 == pool_bounds_.size() && replaced.size() <= UINT16_MAX,
            "unicode.replaced", "has the wrong shape");
    for (size_t i = 0; i < replaced.size(); ++i) {
      constexpr size_t kLongest = 30;  // Bounds what a text can grow to. Unicode's longest is 18.
      require(pool_bounds_[i + 1] - pool_bounds_[i] <= kLongest, "unicode.pool", "is too long");
      own(replaced[i]).replacement = i + 1;
    }
    for (const uint32_t code : stored.indices("unicode.digits", kCodes)) {
      own(code).kind |= Character::kDigit;
    }
  }

  const Character& operator[](uint32_t code) const {
    return characters_[pages_[code / kPage] * kPage + code % kPage];
  }

  // As tfgcnn/engine/text/normalise.py. Returns the number of codes.
  size_t normalise(std::string_view text, Buffer<uint32_t>& buffer) const {
    const auto* next = reinterpret_cast<const uint8_t*>(text.data());
    const uint8_t* end = next + text.size();
    uint32_t* codes = buffer.with_room(text.size());
    size_t size = 0;
    uint8_t last_rank = 0;
    bool is_sorted = true;
    const auto append = [&](uint32_t code, uint8_t rank) {
      is_sorted &= rank == 0 || rank >= last_rank;
      last_rank = rank;
      codes[size++] = code;
    };
    while (next < end) {
      if (*next < 0x80) {
        append(*next++, 0);
        continue;
      }
      const uint32_t code = decode(next, end);
      const Character& character = (*this)[code];
      if (character.replacement == 0) {
        append(code, character.rank);
        continue;
      }
      const uint32_t* bounds = &pool_bounds_[character.replacement - 1];
      codes = buffer.with_room(size + (bounds[1] - bounds[0]) + (end - next));
      for (size_t i = bounds[0]; i < bounds[1]; ++i) append(pool_[i], (*this)[pool_[i]].rank);
    }
    if (!is_sorted) sort_marks(codes, codes + size);
    return size;
  }

 private:
  // Pages whose characters are all of one kind, and nothing more, share the first few.
  static constexpr size_t kPage = 128, kSharedPages = Character::kDigit;

  // Takes one character that is not ASCII. The longest start of one that cannot be finished
  // becomes U+FFFD.
  static uint32_t decode(const uint8_t*& next, const uint8_t* end) {
    constexpr uint32_t kReplacement = 0xFFFD;
    const uint8_t lead = *next++;
    if (lead < 0xC2 || lead > 0xF4) return kReplacement;
    const int followers = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    // The second byte rules out overlong forms, surrogates and codes past the last.
    uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    uint32_t code = lead & (0x3F >> followers);
    for (int i = 0; i < followers; ++i, least = 0x80, most = 0xBF) {
      if (next == end || *next < least || *next > most) return kReplacement;
      code = code << 6 | (*next++ & 0x3F);
    }
    return code;
  }

  void sort_marks(uint32_t* codes, uint32_t* end) const {
    const auto rank = [this](uint32_t code) { return (*this)[code].rank; };
    while ((codes = std::find_if(codes, end, rank)) < end) {
      uint32_t* after = std::find_if_not(codes, end, rank);
      std::stable_sort(codes, after, [&](uint32_t a, uint32_t b) { return rank(a) < rank(b); });
      codes = after;
    }
  }

  void set_kinds(const Stored& stored) {
    const std::vector<uint32_t> kinds = stored.indices("unicode.kinds", kSharedPages);
    const std::vector<uint32_t> bounds = stored.bounds("unicode.kind_sizes", kCodes);
    require(kinds.size() + 1 == bounds.size(), "unicode.kinds", "has the wrong shape");
    for (uint8_t kind = 0; kind < kSharedPages; ++kind) {
      characters_.insert(characters_.end(), kPage, Character{0, 0, 0, kind});
    }
    for (size_t run = 0; run < kinds.size(); ++run) {
      for (uint32_t code = bounds[run]; code < bounds[run + 1];) {
        if (code % kPage == 0 && code + kPage <= bounds[run + 1]) {
          pages_[code / kPage] = kinds[run];
          code += kPage;
        } else {
          own(code++).kind = kinds[run];
        }
      }
    }
  }

  template <typename Set>
  void set_each(const Stored& stored, const std::string& name, const std::vector<uint32_t>& values,
                Set set) {
    const std::vector<uint32_t> codes = stored.indices(name, kCodes);
    require(codes.size() == values.size(), name, "has the wrong shape");
    for (size_t i = 0; i < codes.size(); ++i) set(own(codes[i]), codes[i], values[i]);
  }

  // For changing it, on a page that is not shared.
  Character& own(uint32_t code) {
    uint16_t& page = pages_[code / kPage];
    if (page < kSharedPages) {
      const Character plain = characters_[page * kPage];
      page = characters_.size() / kPage;
      characters_.insert(characters_.end(), kPage, plain);
    }
    return characters_[page * kPage + code % kPage];
  }

  std::vector<uint32_t> pool_, pool_bounds_;
  std::array<uint16_t, kCodes / kPage> pages_{};
  std::vector<Character> characters_;
};

}  // namespace tfgcnn
