// Finding 64-bit keys among a model's, and counting those of one text.
//
// Whether a key is known, or new to its text, is close to a coin's toss. So neither branches on it.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "buffer.h"
#include "stored.h"

namespace tfgcnn {

// As in tfgcnn/inference/keys.py. All arithmetic on keys wraps round at 2^64.
constexpr uint64_t kBase = 0x5851F42D4C957F2D;
constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;  // Spreads a key's low bits to its high ones.

// A key that is missing has row 0 and weight 0.
struct Found {
  uint32_t row;
  float weight;

  bool exists() const { return weight > 0; }
};

// A hash table in which nearly every search reads one cache line.
class KeyTable {
 public:
  // Key n gets row n, and weight n or else 1. A key of 0 is left out.
  KeyTable(const Stored& stored, const std::string& name, const std::vector<float>& weights = {}) {
    const std::vector<uint64_t> keys = stored.keys(name);
    require(weights.empty() || weights.size() == keys.size(), name, "has the wrong shape");
    size_ = keys.size();
    bucket_count_ = size_ / 2 + 1;
    buckets_.zeroed(bucket_count_);
    for (uint32_t row = 0; row < size_; ++row) {
      constexpr size_t kAhead = 16, kMostSteps = 1000;
      if (row + kAhead < size_) prefetch(keys[row + kAhead]);
      if (keys[row] == 0) continue;
      size_t at = home(keys[row]);
      for (size_t steps = 0; buckets_[at].keys[kWays - 1] != 0; ++steps, at = next(at)) {
        require(steps < kMostSteps, name, "has too many keys that are alike");
      }
      Bucket& bucket = buckets_[at];
      const size_t way = (bucket.keys[0] != 0) + (bucket.keys[1] != 0) + (bucket.keys[2] != 0);
      const Found found{row, weights.empty() ? 1 : weights[row]};
      bucket.keys[way] = keys[row];
      std::memcpy(&bucket.values[way], &found, sizeof(found));
    }
  }

  size_t size() const { return size_; }
  void prefetch(uint64_t key) const { __builtin_prefetch(&buckets_[home(key)]); }

  Found find(uint64_t key) const {
    for (size_t at = home(key);; at = next(at)) {
      const Bucket& bucket = buckets_[at];
      const uint64_t* keys = bucket.keys;
      const size_t way = ((keys[1] == key) + 2 * (keys[2] == key) + 3 * (keys[3] == key)) % kWays;
      const uint64_t hit = -uint64_t{keys[way] == key};
      if ((keys[kWays - 1] & ~hit) != 0) continue;  // The bucket is full, and lacks it.
      const uint64_t value = bucket.values[way] & hit;
      Found found;
      std::memcpy(&found, &value, sizeof(found));
      return found;
    }
  }

 private:
  static constexpr size_t kWays = 4;
  struct Bucket {
    uint64_t keys[kWays], values[kWays];
  };

  size_t home(uint64_t key) const { return (key * kMixer >> 32) * bucket_count_ >> 32; }
  size_t next(size_t at) const { return at + 1 < bucket_count_ ? at + 1 : 0; }

  Buffer<Bucket> buckets_;
  size_t size_, bucket_count_;
};

// The distinct keys of a list, in the order in which they first appear.
class Counter {
 public:
  struct Item {
    uint64_t key;
    uint32_t count, place;  // The place is that of its last copy.
  };

  void count(const uint64_t* keys, size_t size) {
    const int bits = 66 - __builtin_clzll(size | 15);  // Under a quarter of the slots get used.
    const size_t mask = (size_t{1} << bits) - 1;
    uint32_t* slots = slots_.zeroed(mask + 1);
    uint32_t* indices = indices_.with_room(size);
    Item* items = items_.with_room(size + 1);
    uint32_t distinct = 0;
    items[0].count = 0;
    for (uint32_t place = 0; place < size; ++place) {
      const uint64_t key = keys[place];
      items[0].key = key;  // An empty slot points here, and so ends the search too.
      size_t slot = key * kMixer >> (64 - bits);
      while (items[slots[slot]].key != key) slot = (slot + 1) & mask;
      const uint32_t old = slots[slot], is_new = old == 0;
      distinct += is_new;
      const uint32_t number = old | (distinct & -is_new);
      items[number] = {key, items[old].count + 1, place};
      slots[slot] = number;
      indices[place] = number - 1;
    }
    size_ = distinct;
  }

  size_t size() const { return size_; }
  const Item& operator[](size_t index) const { return items_[index + 1]; }
  // That of the key at this place in the list.
  uint32_t index_at(size_t place) const { return indices_[place]; }

 private:
  Buffer<uint32_t> slots_, indices_;
  Buffer<Item> items_;
  size_t size_ = 0;
};

}  // namespace tfgcnn
