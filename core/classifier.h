// A frozen classifier's forward pass, from raw UTF-8 to probabilities.
//
// The constructor checks every shape and index, and throws std::invalid_argument. After that any
// number of threads may call `predict`, and a text's answer does not depend on any other text.

#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <optional>
#include <string_view>
#include <system_error>
#include <vector>

#include "kernels.h"
#include "linear_path.h"
#include "network.h"
#include "stored.h"
#include "words.h"

namespace tfgcnn {

// Each has a row for each text. All but `values` may be null.
struct Answers {
  float* values;  // The probabilities, or for a number its logit.
  bool* truncated;
  float *network, *linear;  // Each path's logits, if there is no cascade.
};

class Classifier {
 public:
  Classifier(const Stored& stored, const Kernels& kernels)
      : outputs_(stored.size("outputs", 1)),
        vocabulary_(stored),
        network_(stored, kernels, vocabulary_, outputs_) {
    if (stored.flag("softmax")) activate_ = kernels.softmax;
    if (stored.flag("sigmoid")) activate_ = kernels.sigmoid;
    if (stored.has("linear.table")) linear_.emplace(stored, kernels, vocabulary_, outputs_);
    if (stored.has("length_factors")) {
      length_factors_ = stored.floats("length_factors", 2 * stored.array("length_factors").rows);
      require(!length_factors_.empty(), "length_factors", "has the wrong shape");
    }
    if (stored.has("cascade.margin")) {
      constexpr double kMost = std::numeric_limits<float>::max();
      margin_ = static_cast<float>(stored.number("cascade.margin", 0, kMost));
      sure_scale_ = static_cast<float>(stored.number("cascade.sure_scale", -kMost, kMost));
      unsure_scale_ = static_cast<float>(stored.number("cascade.unsure_scale", -kMost, kMost));
    }
  }

  Classifier(const Classifier&) = delete;  // Its parts refer to each other.
  Classifier& operator=(const Classifier&) = delete;

  size_t outputs() const { return outputs_; }
  bool has_linear_path() const { return linear_.has_value(); }

  // Threads end with the call, so a fork never inherits a pool whose threads are gone.
  void predict(const std::string_view* texts, size_t count, Answers answers,
               size_t most_threads) const {
    constexpr size_t kBytesForAThread = 1 << 14, kBytesInATurn = 1 << 11;
    size_t bytes = 1;
    for (size_t i = 0; i < count; ++i) bytes += texts[i].size();
    const size_t threads = std::min({most_threads, bytes / kBytesForAThread, count});
    Job job{texts, count, threads > 1 ? count * kBytesInATurn / bytes + 1 : count, answers};
    std::vector<std::future<void>> helpers;
    try {
      while (helpers.size() + 1 < threads) {
        helpers.reserve(threads);
        helpers.push_back(std::async(std::launch::async, [&] { work(job); }));
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    work(job);
    for (std::future<void>& helper : helpers) helper.get();
  }

 private:
  static constexpr size_t kNetwork = 0, kLinear = 1;  // The columns of `length_factors_`.

  struct Job {
    const std::string_view* texts;
    size_t count, texts_in_a_turn;
    Answers answers;
    std::atomic<size_t> next = 0;
  };

  struct Waiting {
    size_t text;
    Network::Place place;
  };

  struct Workspace {
    Text text;
    LinearPath::Scratch linear;
    Network::Batch batch;
    std::vector<Waiting> waiting;  // For the network.
    Buffer<float> logits;
  };

  // Kept between calls, so that a short text allocates nothing. Inline, it would be looked up anew
  // at each use.
  [[gnu::noinline]] static Workspace& workspace() {
    static thread_local Workspace own;
    return own;
  }

  void work(Job& job) const {
    constexpr size_t kLongText = 1 << 16;
    Workspace& space = workspace();
    space.waiting.clear();  // The last call may have run out of memory.
    space.batch.clear();
    size_t longest = 0;
    for (size_t first = 0; (first = job.next.fetch_add(job.texts_in_a_turn)) < job.count;) {
      for (size_t i = first; i < std::min(first + job.texts_in_a_turn, job.count); ++i) {
        start(job.texts[i], i, job.answers, space);
        longest = std::max(longest, job.texts[i].size());
      }
    }
    finish(job.answers, space);
    if (longest > kLongText) space = {};
  }

  // Answers the text, or leaves it waiting.
  void start(std::string_view bytes, size_t index, const Answers& answers, Workspace& space) const {
    const Text& text = space.text;
    vocabulary_.read(bytes, space.text);
    if (answers.truncated != nullptr) answers.truncated[index] = text.tokens.is_truncated();
    float* logits = answers.values + index * outputs_;
    if (linear_) {
      linear_->logits(text, space.linear, logits);
      scale(logits, length_factor(text.tokens.size(), kLinear));
      if (margin_ && lead(logits) >= *margin_) return activate(logits, sure_scale_);
    } else {
      std::fill_n(logits, outputs_, 0.0F);
    }
    if (!network_.has_room(space.batch, text)) finish(answers, space);
    space.waiting.push_back({index, network_.add(text, space.batch)});
    if (network_.should_finish(space.batch)) finish(answers, space);
  }

  void finish(const Answers& answers, Workspace& space) const {
    network_.finish(space.batch);
    float* own = space.logits.with_room(outputs_);
    for (const auto& [index, place] : space.waiting) {
      network_.logits(place, space.batch, own);
      scale(own, length_factor(place.length, kNetwork));
      const size_t first = index * outputs_;
      float* logits = answers.values + first;
      if (answers.network != nullptr) std::copy_n(own, outputs_, answers.network + first);
      if (answers.linear != nullptr) std::copy_n(logits, outputs_, answers.linear + first);
      for (size_t i = 0; i < outputs_; ++i) logits[i] += own[i];
      activate(logits, unsure_scale_);
    }
    space.waiting.clear();
    space.batch.clear();
  }

  float length_factor(size_t length, size_t path) const {
    return length_factors_[2 * std::min(length, length_factors_.size() / 2 - 1) + path];
  }

  // How far the best logit is above the second.
  float lead(const float* logits) const {
    float best = std::numeric_limits<float>::lowest(), second = best;
    for (size_t i = 0; i < outputs_; ++i) {
      second = std::max(second, std::min(best, logits[i]));
      best = std::max(best, logits[i]);
    }
    return best - second;
  }

  void scale(float* logits, float factor) const {
    if (factor == 1) return;
    for (size_t i = 0; i < outputs_; ++i) logits[i] *= factor;
  }

  void activate(float* logits, float factor) const {
    scale(logits, factor);
    if (activate_ != nullptr) activate_(logits, outputs_);
  }

  size_t outputs_;
  Vocabulary vocabulary_;
  Network network_;
  std::optional<LinearPath> linear_;
  std::vector<float> length_factors_{1, 1};
  std::optional<float> margin_;
  float sure_scale_ = 1, unsure_scale_ = 1;
  decltype(Kernels::softmax) activate_ = nullptr;
};

}  // namespace tfgcnn
