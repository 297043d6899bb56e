// The linear path's logits, as tfgcnn/tasks/classify/forward.py gives them.
//
// A text's words and pairs of words are scaled to unit length together, and so are its runs of
// characters. A common word's runs are one row of `sums_`. Only the other words are spelled out.

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "buffer.h"
#include "keys.h"
#include "stored.h"
#include "table.h"
#include "words.h"

namespace tfgcnn {

class LinearPath {
  struct Entry {
    Found ngram;  // Its weight is the n-gram's rarity, or 0 if the model lacks it.
    float frequency;
  };

 public:
  struct Scratch {
    Buffer<uint64_t> runs, pairs;
    Buffer<float> run_frequencies;
    Buffer<Entry> entries;
    Buffer<Term> terms, sums;
    Counter pair_counts;
  };

  LinearPath(const Stored& stored, const Kernels& kernels, const Vocabulary& vocabulary,
             size_t outputs)
      : vocabulary_(vocabulary),
        ngrams_(stored, "ngrams.keys", rarities(stored)),
        table_(stored, kernels, "linear.table", stored.has("linear.labels") ? 1 : outputs),
        bias_(stored.floats("linear.bias", outputs)),
        counts_repeats_(stored.flag("linear.counts_repeats")) {
    require(vocabulary.has_keys(), "words.keys", "is missing");
    std::vector<float> squares;
    if (stored.has("linear.labels")) {
      labels_ = stored.indices("linear.labels", outputs);
      bounds_ = stored.bounds("linear.sizes", table_.rows());
      require(labels_.size() == table_.rows() && bounds_.size() == ngrams_.size() + 1,
              "linear.labels", "has the wrong shape");
      if (stored.has("linear.totals")) totals_ = stored.floats("linear.totals", outputs);
    } else {
      sums_.emplace(stored, kernels, "linear.sums", outputs);
      require(table_.rows() == ngrams_.size() && sums_->rows() == vocabulary.summed_ids(),
              "linear.table", "has the wrong shape");
      squares = stored.floats("linear.squares", sums_->rows());
    }
    for (uint32_t number = 0; number < vocabulary.size(); ++number) {
      const bool is_summed = number >= Vocabulary::kFirstWord && number < squares.size();
      const Found sums = is_summed ? Found{number, squares[number]} : Found{};
      words_.push_back({ngrams_.find(vocabulary.key(number)), sums});
    }
    for (size_t count = 1; count < frequencies_.size(); ++count) {
      frequencies_[count] = frequency_of(count);
    }
  }

  // Each step asks for the memory that a later one reads, so that their waits overlap.
  void logits(const Text& text, Scratch& scratch, float* logits) const {
    for (size_t i = 0; i < text.words.size(); ++i) __builtin_prefetch(&words_[text.numbers[i]]);
    for (size_t i = 0; i < text.pair_count(); ++i) ngrams_.prefetch(text.pairs[i]);
    const size_t runs = spell(text, scratch);
    Entry* const first = scratch.entries.with_room(text.words.size() + text.pair_count() + runs);
    Entry* next = first;
    const auto append = [&](Found ngram, float frequency) {
      if (sums_) {
        table_.prefetch(ngram.row);
      } else {
        __builtin_prefetch(&bounds_[ngram.row]);
      }
      *next++ = {ngram, frequency};
    };
    Term* const sums = scratch.sums.with_room(text.words.size());
    size_t sum_count = 0;
    double run_squares = 0;
    for (size_t word = 0; word < text.words.size(); ++word) {
      const Word& rows = words_[text.numbers[word]];
      const float times = frequency(text.words[word].count);
      append(rows.own, times);
      if (!sums_) continue;
      sums_->prefetch(rows.sums.row);
      sums[sum_count] = sums_->term(rows.sums.row, times);
      sum_count += rows.sums.exists();
      run_squares += times * times * rows.sums.weight;
    }
    append_pairs(text, scratch, append);
    Entry* const first_run = next;
    for (size_t i = 0; i < runs; ++i) {
      append(ngrams_.find(scratch.runs[i]), scratch.run_frequencies[i]);
    }
    scale_to_unit_length(first, first_run, 0);
    const float run_scale = scale_to_unit_length(first_run, next, run_squares);
    std::copy(bias_.begin(), bias_.end(), logits);
    if (!sums_) return add_sparse(first, next, logits);
    for (size_t i = 0; i < sum_count; ++i) sums[i].weight *= run_scale;
    sums_->add(sums, sum_count, logits);
    add_dense(first, next, scratch, logits);
  }

 private:
  struct Word {
    Found own;
    Found sums;  // Its weight is the sum of the squared rarities of the word's runs.
  };

  static std::vector<float> rarities(const Stored& stored) {
    const auto bounds = stored.bounds("ngrams.rarity_sizes", stored.array("ngrams.keys").size());
    const std::vector<float> values = stored.floats("ngrams.rarities", bounds.size() - 1);
    std::vector<float> rarities;
    for (size_t i = 0; i < values.size(); ++i) rarities.resize(bounds[i + 1], values[i]);
    return rarities;
  }

  float frequency_of(size_t count) const {
    return counts_repeats_ ? 1 + std::log(static_cast<float>(count)) : 1;
  }

  float frequency(size_t count) const {
    return count < frequencies_.size() ? frequencies_[count] : frequency_of(count);
  }

  // Returns the number of runs.
  size_t spell(const Text& text, Scratch& scratch) const {
    size_t size = 0;
    for (size_t word = 0; word < text.words.size(); ++word) {
      if (!vocabulary_.is_spelled(text.numbers[word])) continue;
      uint64_t* keys = scratch.runs.with_room(size + Spelling::kMostRuns);
      float* frequencies = scratch.run_frequencies.with_room(size + Spelling::kMostRuns);
      const float times = frequency(text.words[word].count);
      for (const size_t end = size + Spelling(text.symbols(word)).runs(keys + size); size < end;
           ++size) {
        ngrams_.prefetch(keys[size]);
        frequencies[size] = times;
      }
    }
    return size;
  }

  template <typename Append>
  void append_pairs(const Text& text, Scratch& scratch, Append append) const {
    // A pair can repeat only if both of its words do, and few pairs are such.
    uint64_t* doubtful = scratch.pairs.with_room(text.pair_count());
    size_t doubts = 0;
    bool first_repeats = false;
    for (size_t i = 0; i < text.pair_count(); ++i) {
      const bool repeats = i < text.tokens.size() && text.words[text.words.index_at(i)].count > 1;
      if (first_repeats & repeats) {
        doubtful[doubts++] = text.pairs[i];
      } else {
        append(ngrams_.find(text.pairs[i]), 1);
      }
      first_repeats = repeats;
    }
    if (doubts == 0) return;
    Counter& counts = scratch.pair_counts;
    counts.count(doubtful, doubts);
    for (size_t i = 0; i < counts.size(); ++i) {
      append(ngrams_.find(counts[i].key), frequency(counts[i].count));
    }
  }

  // With the `squares` of other entries, for which it returns the scale.
  static float scale_to_unit_length(Entry* first, Entry* end, double squares) {
    for (const Entry* entry = first; entry < end; ++entry) {
      const float weight = entry->frequency * entry->ngram.weight;
      squares += weight * weight;
    }
    const auto scale = static_cast<float>(1 / std::sqrt(std::max(squares, 1.0)));
    for (Entry* entry = first; entry < end; ++entry) entry->frequency *= scale;
    return scale;
  }

  void add_dense(const Entry* first, const Entry* end, Scratch& scratch, float* logits) const {
    Term* terms = scratch.terms.with_room(end - first);
    size_t count = 0;
    for (const Entry* entry = first; entry < end; ++entry) {
      // A float32 table's rows are stored times their rarities.
      const float rarity = table_.is_int8() ? entry->ngram.weight : 1;
      terms[count] = table_.term(entry->ngram.row, entry->frequency * rarity);
      count += entry->ngram.exists();
    }
    table_.add(terms, count, logits);
  }

  // For many labels, of which an n-gram has weights for only a few.
  void add_sparse(const Entry* first, const Entry* end, float* logits) const {
    for (const Entry* entry = first; entry < end; ++entry) {
      __builtin_prefetch(labels_.data() + bounds_[entry->ngram.row]);
      table_.prefetch(bounds_[entry->ngram.row]);
    }
    float total = 0;
    for (const Entry* entry = first; entry < end; ++entry) {
      if (!entry->ngram.exists()) continue;
      const float weight = entry->frequency * entry->ngram.weight;
      total += weight;
      for (size_t i = bounds_[entry->ngram.row]; i < bounds_[entry->ngram.row + 1]; ++i) {
        logits[labels_[i]] += weight * table_.at(i, 0);
      }
    }
    for (size_t label = 0; label < totals_.size(); ++label) logits[label] -= total * totals_[label];
  }

  const Vocabulary& vocabulary_;
  KeyTable ngrams_;
  Table table_;
  std::optional<Table> sums_;  // Unless the table is sparse.
  std::vector<float> bias_, totals_;
  std::vector<uint32_t> labels_, bounds_;
  std::vector<Word> words_;
  bool counts_repeats_;
  std::array<float, 64> frequencies_{};
};

}  // namespace tfgcnn
