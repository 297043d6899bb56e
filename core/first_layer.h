// Each token's row for the first convolutions: from a cache, or else worked out together with
// those that other texts lack. Either way it has the same bits.

#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "buffer.h"
#include "convolutions.h"
#include "embedding.h"
#include "row_cache.h"
#include "words.h"

namespace tfgcnn {

// A row has the products with the taps, then the vector, and then the `Identity` of its word.
class FirstLayer {
  struct Claim {
    RowCache* cache;
    size_t slot;
    const float* row;
  };

 public:
  // The rows that some texts are waiting for.
  struct Batch {
    std::vector<const float*> vectors;
    std::vector<float*> rows;
    std::vector<Claim> claims;
    Buffer<float> spare;  // For those that no cache has room for.
    Buffer<const float*> by_word;

    void clear() {
      vectors.clear();
      rows.clear();
      claims.clear();
    }
  };

  FirstLayer(const Stored& stored, const Kernels& kernels, const Vocabulary& vocabulary,
             const std::vector<std::string>& branches)
      : vocabulary_(vocabulary),
        embedding_(stored, kernels),
        convolutions_(stored, kernels, branches, 0, channels()),
        identity_at_(convolutions_.row_size() + rounded_up(channels(), kFloatsInALine)),
        row_size_(identity_at_ + sizeof(Identity) / sizeof(float)),
        // A quantized model keeps as many rows, in less room.
        float_row_bytes_(
            sizeof(float) *
            (row_size_ + (stored.flag("int8_products") ? convolutions_.row_size() : 0))),
        words_(cache_for(vocabulary.ids(), kCommonBytes / parts())),
        bigrams_(cache_for(parts() > 1 ? embedding_.bigrams()->keys.size() : 0, kCommonBytes / 2)),
        others_(
            size_t{1} << kOtherBits,
            std::min(kAllBytes / float_row_bytes_ - words_.slots() - bigrams_.slots(), kMostOthers),
            row_size_) {
    require(parts() == 1 || vocabulary.has_keys(), "words.keys", "is missing");
  }

  const Convolutions& convolutions() const { return convolutions_; }
  size_t channels() const { return embedding_.channels(); }
  size_t row_size() const { return row_size_; }
  size_t parts() const { return embedding_.bigrams() ? 2 : 1; }
  const float* vector_of(const float* row) const { return row + convolutions_.row_size(); }

  bool is_full(const Batch& batch) const { return batch.rows.size() >= kUsualRows; }

  // If not, the batch must be finished first, since its rows may not move.
  bool has_room(const Batch& batch, const Text& text) const {
    return batch.rows.empty() || spare_size(text) <= batch.spare.capacity();
  }

  // Sets `parts` rows for each token, but leaves those of no bigram. They are ready after `finish`.
  void request(const Text& text, Batch& batch, const float** rows) const {
    batch.spare.with_room(spare_size(text));
    const float** by_word = batch.by_word.with_room(text.words.size());
    for (size_t word = 0; word < text.words.size(); ++word)
      by_word[word] = row_of(text, word, batch);
    for (size_t token = 0; token < text.tokens.size(); ++token) {
      rows[token * parts()] = by_word[text.words.index_at(token)];
      if (parts() == 1) continue;
      const Found bigram = embedding_.bigrams()->keys.find(text.pairs[token]);
      if (bigram.exists()) rows[2 * token + 1] = row_of_bigram(bigram.row, batch);
    }
  }

  void finish(Batch& batch, Convolutions::Scratch& scratch) const {
    convolutions_.multiply(batch.vectors.data(), batch.rows.size(), batch.rows.data(), scratch);
    for (const Claim& claim : batch.claims) claim.cache->publish(claim.slot, claim.row);
    batch.clear();
  }

 private:
  // The most memory for all rows, and for those of the commonest words and bigrams. The rest is for
  // the first other words that come by, each in the slot that its hash chooses.
  static constexpr size_t kAllBytes = 64 << 20, kCommonBytes = 48 << 20;
  static constexpr size_t kOtherBits = 16, kMostOthers = 1 << 14;
  static constexpr size_t kUsualRows = 24, kFloatsInALine = kCacheLine / sizeof(float);

  // All that a word's vector depends on. A hash would not do: one text could then plant a row for
  // another's word.
  struct Identity {
    uint32_t id, size, symbols[Spelling::kLongestWord];
  };

  RowCache cache_for(size_t items, size_t most_bytes) const {
    const size_t rows = std::min(items, most_bytes / float_row_bytes_);
    return {rows, rows, row_size_};
  }

  size_t spare_size(const Text& text) const {
    return (kUsualRows + parts() * text.tokens.size()) * row_size_;
  }

  const float* row_of(const Text& text, size_t word, Batch& batch) const {
    const uint32_t number = text.numbers[word], id = vocabulary_.id(number);
    const bool is_spelled = embedding_.reads_spellings() && vocabulary_.is_spelled(number);
    const bool is_common = id < words_.slots() && !(is_spelled && id == Vocabulary::kUnknownId);
    RowCache& cache = is_common ? words_ : others_;
    const size_t slot = is_common ? id : text.words[word].key * kMixer >> (64 - kOtherBits);
    const float* kept = cache.find(slot);
    if (kept != nullptr && is_common && !is_spelled) return kept;

    const Symbols symbols = is_spelled ? text.symbols(word) : Symbols{};
    Identity identity{id, 0, {}};
    identity.size = std::min<size_t>(symbols.end - symbols.begin, Spelling::kLongestWord);
    std::copy_n(symbols.begin, identity.size, identity.symbols);
    const void* theirs = kept != nullptr ? kept + identity_at_ : nullptr;
    if (theirs != nullptr && std::memcmp(theirs, &identity, sizeof(identity)) == 0) return kept;
    float* row = new_row(cache, slot, batch);
    std::memcpy(row + identity_at_, &identity, sizeof(identity));
    embedding_.add_word(id, symbols, row + convolutions_.row_size());
    return row;
  }

  const float* row_of_bigram(uint32_t bigram, Batch& batch) const {
    const float* kept = bigram < bigrams_.slots() ? bigrams_.find(bigram) : nullptr;
    if (kept != nullptr) return kept;
    float* row = new_row(bigrams_, bigram, batch);
    embedding_.bigrams()->add(&bigram, 1, row + convolutions_.row_size());
    return row;
  }

  // Its vector is zero.
  float* new_row(RowCache& cache, size_t slot, Batch& batch) const {
    float* row = slot < cache.slots() ? cache.claim(slot) : nullptr;
    if (row != nullptr) {
      batch.claims.push_back({&cache, slot, row});
    } else {
      row = &batch.spare[(batch.rows.size() - batch.claims.size()) * row_size_];
    }
    std::fill_n(row + convolutions_.row_size(), channels(), 0.0F);
    batch.vectors.push_back(vector_of(row));
    batch.rows.push_back(row);
    return row;
  }

  const Vocabulary& vocabulary_;
  Embedding embedding_;
  Convolutions convolutions_;
  size_t identity_at_, row_size_, float_row_bytes_;
  mutable RowCache words_, bigrams_, others_;
};

}  // namespace tfgcnn
