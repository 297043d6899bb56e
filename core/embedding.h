// A word's vector: its own row, plus its subwords', plus its pretrained pieces'.

#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "keys.h"
#include "stored.h"
#include "table.h"
#include "words.h"

namespace tfgcnn {

// Vectors that are found by their keys.
struct KeyedTable {
  KeyTable keys;
  Table vectors;

  static std::optional<KeyedTable> of(const Stored& stored, const Kernels& kernels,
                                      const std::string& name, size_t channels) {
    if (!stored.has(name + ".keys") && !stored.has("embedding." + name)) return std::nullopt;
    KeyedTable table{{stored, name + ".keys"}, {stored, kernels, "embedding." + name, channels}};
    require(table.keys.size() == table.vectors.rows(), name, "has the wrong shape");
    return table;
  }

  // Adds the sum of up to `kMostRuns` rows, over the root of their number.
  void add(const uint32_t* rows, size_t count, float* vector) const {
    if (count == 0) return;
    Term terms[Spelling::kMostRuns];
    const float weight = 1 / std::sqrt(static_cast<float>(count));
    for (size_t i = 0; i < count; ++i) terms[i] = vectors.term(rows[i], weight);
    vectors.add(terms, count, vector);
  }
};

class Embedding {
 public:
  Embedding(const Stored& stored, const Kernels& kernels)
      : table_(stored, kernels, "embedding.table", stored.size("channels", 1)),
        subwords_(KeyedTable::of(stored, kernels, "subwords", channels())),
        pieces_(KeyedTable::of(stored, kernels, "pieces", channels())),
        bigrams_(KeyedTable::of(stored, kernels, "bigrams", channels())) {}

  size_t channels() const { return table_.width(); }
  bool reads_spellings() const { return subwords_ || pieces_; }
  // A character that ends one of these gets its vector too.
  const std::optional<KeyedTable>& bigrams() const { return bigrams_; }

  // Takes no symbols for a word that is not spelled out.
  void add_word(uint32_t id, Symbols symbols, float* vector) const {
    if (id < table_.rows()) {
      const Term own = table_.term(id, 1);
      table_.add(&own, 1, vector);
    }
    if (symbols.begin == symbols.end) return;
    const Spelling spelling(symbols);
    uint32_t rows[Spelling::kMostRuns];
    if (subwords_) {
      uint64_t keys[Spelling::kMostRuns];
      const size_t runs = spelling.runs(keys);
      size_t count = 0;
      for (size_t i = 0; i < runs; ++i) {
        const Found found = subwords_->keys.find(keys[i]);
        rows[count] = found.row;
        count += found.exists();
      }
      subwords_->add(rows, count, vector);
    }
    if (pieces_) pieces_->add(rows, spelling.pieces(pieces_->keys, rows), vector);
  }

 private:
  Table table_;
  std::optional<KeyedTable> subwords_, pieces_, bigrams_;
};

}  // namespace tfgcnn
