// The logits of text_cnn, gate_cnn and gate_cnn_nopadding, for a few texts at a time.

#pragma once

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "buffer.h"
#include "convolutions.h"
#include "first_layer.h"
#include "stored.h"
#include "table.h"
#include "words.h"

namespace tfgcnn {

class Network {
 public:
  // Where a text's rows are in its batch.
  struct Place {
    size_t start, length;
  };

  struct Batch {
    FirstLayer::Batch first;
    std::vector<const float*> rows;  // Of all its texts, with rows of zeros round each.
    Convolutions::Scratch products;
    Buffer<float> features, best, hidden, hidden_rows;
    Buffer<const float*> inputs, padded;
    Buffer<float*> outputs;
    Buffer<Term> terms;

    void clear() {
      first.clear();
      rows.clear();
    }
  };

  Network(const Stored& stored, const Kernels& kernels, const Vocabulary& vocabulary,
          size_t outputs)
      : kernels_(kernels),
        first_(stored, kernels, vocabulary, branch_names(stored)),
        filters_(stored.size("filters", 1)),
        has_mean_(stored.flag("with_mean")) {
    size_t longest_row = first_.row_size();
    for (const std::string& name : branch_names(stored)) {
      margin_ = std::max(margin_, stored.size(name + ".width", 1) + 1);
      std::vector<Convolutions>& layers = residual_.emplace_back();
      const size_t depths = stored.size("layers", 1, stored.flag("gated") ? kLargestSize : 1);
      for (size_t depth = 1; depth < depths; ++depth) {
        layers.emplace_back(stored, kernels, std::vector{name}, depth, filters_);
        longest_row = std::max(longest_row, layers.back().row_size());
      }
    }
    zeros_.zeroed(longest_row);
    features_ = residual_.size() * filters_ + (has_mean_ ? first_.channels() : 0);
    if (stored.has("bottleneck.kernel")) {
      bottleneck_.emplace(stored, kernels, "bottleneck", features_,
                          stored.array("bottleneck.kernel").width);
    }
    output_.emplace(stored, kernels, "output", bottleneck_ ? bottleneck_->outputs() : features_,
                    outputs);
  }

  bool has_room(const Batch& batch, const Text& text) const {
    return first_.has_room(batch.first, text);
  }

  // With no row to work out, there is nothing to gain by waiting for more texts.
  bool should_finish(const Batch& batch) const {
    constexpr size_t kMostRows = 1 << 12;
    return batch.first.rows.empty() || first_.is_full(batch.first) || batch.rows.size() > kMostRows;
  }

  Place add(const Text& text, Batch& batch) const {
    const size_t parts = first_.parts(), length = text.tokens.size();
    const size_t start = batch.rows.size() + margin_ * parts;
    batch.rows.resize(start + (length + margin_) * parts, zeros_.data());
    first_.request(text, batch.first, &batch.rows[start]);
    return {start, length};
  }

  void finish(Batch& batch) const { first_.finish(batch.first, batch.products); }

  // For a text of a finished batch.
  void logits(Place place, Batch& batch, float* logits) const {
    const float* const* rows = &batch.rows[place.start];
    const size_t room = std::max(features_, bottleneck_ ? bottleneck_->outputs() : 0);
    float* features = batch.features.with_room(room);
    for (size_t branch = 0; branch < residual_.size(); ++branch) {
      const Windows windows =
          first_.convolutions().windows(branch, rows, first_.parts(), place.length);
      std::copy_n(pooled(windows, residual_[branch], batch), filters_,
                  features + branch * filters_);
    }
    if (has_mean_) mean_vector(rows, place.length, batch, features + residual_.size() * filters_);
    if (bottleneck_) bottleneck_->apply(features, batch.terms, features);
    output_->apply(features, batch.terms, logits);
  }

 private:
  static std::vector<std::string> branch_names(const Stored& stored) {
    std::vector<std::string> names(stored.size("branches", 1, stored.arrays.size()));
    for (size_t i = 0; i < names.size(); ++i) names[i] = "branch" + std::to_string(i);
    return names;
  }

  // Each filter's strongest response, after the first layer's `windows` and the others.
  const float* pooled(Windows windows, const std::vector<Convolutions>& layers,
                      Batch& batch) const {
    const size_t size = first_.convolutions().features();
    float* best = batch.best.with_room(size);
    // Starting from zero is text_cnn's ReLU.
    std::fill_n(best, size, windows.is_gated ? std::numeric_limits<float>::lowest() : 0);
    if (layers.empty()) {
      kernels_.pool(windows, best);
      return best;
    }
    float* hidden = batch.hidden.zeroed(windows.count * size);
    kernels_.add_responses(windows, hidden);
    for (const Convolutions& layer : layers) {
      windows = layer.windows(0, rows_of(layer, hidden, windows.count, batch), 1, windows.count);
      kernels_.add_responses(windows, hidden);  // Each window adds to its first input.
    }
    for (size_t window = 0; window < windows.count; ++window) {
      for (size_t i = 0; i < size; ++i) best[i] = std::max(best[i], hidden[window * size + i]);
    }
    return best;
  }

  const float* const* rows_of(const Convolutions& layer, const float* hidden, size_t length,
                              Batch& batch) const {
    float* rows = batch.hidden_rows.with_room(length * layer.row_size());
    const float** inputs = batch.inputs.with_room(length);
    float** outputs = batch.outputs.with_room(length);
    const float** padded = batch.padded.with_room(length + 2 * margin_);
    std::fill_n(padded, length + 2 * margin_, zeros_.data());
    for (size_t i = 0; i < length; ++i) {
      inputs[i] = hidden + i * layer.features();
      padded[margin_ + i] = outputs[i] = rows + i * layer.row_size();
    }
    layer.multiply(inputs, length, outputs, batch.products);
    return padded + margin_;
  }

  void mean_vector(const float* const* rows, size_t length, Batch& batch, float* mean) const {
    const size_t count = length * first_.parts();
    Term* terms = batch.terms.with_room(count);
    for (size_t i = 0; i < count; ++i) {
      terms[i] = {first_.vector_of(rows[i]), 1 / static_cast<float>(length)};
    }
    std::fill_n(mean, first_.channels(), 0.0F);
    kernels_.add_floats(terms, count, first_.channels(), mean);
  }

  const Kernels& kernels_;
  FirstLayer first_;
  std::vector<std::vector<Convolutions>> residual_;  // For each branch, its later layers.
  size_t filters_, features_ = 0, margin_ = 0;
  bool has_mean_;
  Buffer<float> zeros_;
  std::optional<Dense> bottleneck_, output_;
};

}  // namespace tfgcnn
