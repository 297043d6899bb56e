// Memory that is aligned for vectors and is never cleared.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tfgcnn {

constexpr size_t kCacheLine = 64;

constexpr size_t rounded_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// For plain data. A page costs no memory until it is written.
template <typename T>
class Buffer {
 public:
  // Keeps the contents, but may move them.
  T* with_room(size_t size) {
    if (size > size_) grow(std::max(size, 2 * size_));
    return data();
  }

  T* zeroed(size_t size) {
    std::fill_n(with_room(size), size, T{});
    return data();
  }

  T* data() const { return data_.get(); }
  T& operator[](size_t index) const { return data()[index]; }
  size_t capacity() const { return size_; }

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(T* data) const { ::operator delete(data, alignment); }
  };

  [[gnu::noinline]] void grow(size_t size) {
    constexpr size_t kHugePage = size_t{1} << 21;
    const size_t bytes = size * sizeof(T);
    const auto alignment = std::align_val_t{bytes < kHugePage ? kCacheLine : kHugePage};
    auto* larger = static_cast<T*>(::operator new(bytes, alignment));
#ifdef __linux__
    // Tables are read at random, and with small pages most reads would also miss the TLB.
    if (bytes >= kHugePage) madvise(larger, bytes, MADV_HUGEPAGE);
#endif
    std::copy_n(data(), size_, larger);
    data_ = std::unique_ptr<T, Free>(larger, Free{alignment});
    size_ = size;
  }

  std::unique_ptr<T, Free> data_{nullptr, Free{}};
  size_t size_ = 0;
};

}  // namespace tfgcnn
