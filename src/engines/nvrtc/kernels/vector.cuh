// Neighbouring elements that move to and from memory together.
#pragma once

#include "elements.cuh"

/// `kCount` packed elements, which fill a power of two of whole bytes. In memory they are aligned to that, or to 16.
/// Index one only with constants, or it leaves the registers.
template <class Element, int kCount>
struct Vector {
  static constexpr int kBits = kBitSize<Element>;
  static constexpr int kByteSize = kCount * kBits / 8;
  static constexpr int kWordCount = (kByteSize + 3) / 4;

  unsigned words[kWordCount];

  /// Makes the compiler unpack the elements again, where it would keep what it computed from them in more registers.
  /// The grid must have one dimension.
  void forget() {
#pragma unroll
    for (unsigned& word : words) word += blockIdx.z;
  }

  Arithmetic<Element> operator[](int idx) const {
    const unsigned bits = words[idx * kBits / 32] >> (idx * kBits % 32);
    if constexpr (kBits == 64) {
      const long long both = static_cast<unsigned long long>(words[2 * idx + 1]) << 32 | bits;
      if constexpr (kIsSame<Element, double>) {
        return __longlong_as_double(both);
      } else {
        return both;
      }
    } else if constexpr (kIsSame<Element, float>) {
      return __uint_as_float(bits);
    } else if constexpr (kIsSame<Element, int>) {
      return bits;
    } else {
      return widen(Element{static_cast<decltype(Element::bits)>(bits)});
    }
  }
};

inline unsigned long long bits_of(float x) { return __float_as_uint(x); }
inline unsigned long long bits_of(double x) { return __double_as_longlong(x); }
inline unsigned long long bits_of(int x) { return static_cast<unsigned>(x); }
inline unsigned long long bits_of(long long x) { return x; }
template <class Element>
inline unsigned long long bits_of(Element x) {
  return x.bits;
}

/// Rounds values to elements.
template <class Element, class T, int kCount>
inline Vector<Element, kCount> pack(const T (&values)[kCount]) {
  constexpr int kBits = kBitSize<Element>;
  Vector<Element, kCount> vector = {};
  if constexpr (kIsNarrowFloat<Element> && kCount % 2 == 0) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const unsigned pair = encode_pair<Element>(to_sticky_float(values[i]), to_sticky_float(values[i + 1]));
      vector.words[i * kBits / 32] |= pair << (i * kBits % 32);
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const unsigned long long bits = bits_of(narrow<Element>(values[i]));
      vector.words[i * kBits / 32] |= static_cast<unsigned>(bits) << (i * kBits % 32);
      if constexpr (kBits == 64) vector.words[2 * i + 1] = bits >> 32;
    }
  }
  return vector;
}

/// Whether an access to global memory is the last for a long time, so that its lines should leave the cache first.
enum class Use { ANY, LAST };

/// Words that one instruction moves.
template <int kWordCount>
struct alignas(4 * kWordCount) Access {
  unsigned words[kWordCount];
};

/// Elements `off` to `off + kCount` of an array in any memory space.
template <int kCount, Use kUse = Use::ANY, class Element, class Offset>
inline Vector<Element, kCount> load_vector(const Element* ptr, Offset off) {
  using Result = Vector<Element, kCount>;
  const Element* first_ptr = ptr + off / kPerUnit<Element>;
  Result vector;
  if constexpr (Result::kByteSize == 1) {
    vector.words[0] = *reinterpret_cast<const unsigned char*>(first_ptr);
  } else if constexpr (Result::kByteSize == 2) {
    vector.words[0] = *reinterpret_cast<const unsigned short*>(first_ptr);
  } else {
    constexpr int kStep = Result::kWordCount < 4 ? Result::kWordCount : 4;
#pragma unroll
    for (int first = 0; first < Result::kWordCount; first += kStep) {
      Access<kStep> access;
      const auto* access_ptr = reinterpret_cast<const Access<kStep>*>(first_ptr) + first / kStep;
      if constexpr (kStep == 4 && kUse == Use::LAST) {
        load_streaming(access.words, access_ptr);
      } else {
        access = *access_ptr;
      }
#pragma unroll
      for (int i = 0; i < kStep; ++i) vector.words[first + i] = access.words[i];
    }
  }
  return vector;
}

template <Use kUse = Use::ANY, int kCount, class Element, class Offset>
inline void store_vector(Element* ptr, Offset off, const Vector<Element, kCount>& vector) {
  using Stored = Vector<Element, kCount>;
  Element* first_ptr = ptr + off / kPerUnit<Element>;
  if constexpr (Stored::kByteSize == 1) {
    *reinterpret_cast<unsigned char*>(first_ptr) = vector.words[0];
  } else if constexpr (Stored::kByteSize == 2) {
    *reinterpret_cast<unsigned short*>(first_ptr) = vector.words[0];
  } else {
    constexpr int kStep = Stored::kWordCount < 4 ? Stored::kWordCount : 4;
#pragma unroll
    for (int first = 0; first < Stored::kWordCount; first += kStep) {
      Access<kStep> access;
#pragma unroll
      for (int i = 0; i < kStep; ++i) access.words[i] = vector.words[first + i];
      auto* access_ptr = reinterpret_cast<Access<kStep>*>(first_ptr) + first / kStep;
      if constexpr (kStep == 4 && kUse == Use::LAST) {
        store_streaming(access_ptr, access.words);
      } else {
        *access_ptr = access;
      }
    }
  }
}

/// Starts bringing element `off` of an array in global memory to the cache.
template <class Element, class Offset>
inline void prefetch(const Element* ptr, Offset off) {
  prefetch_to_l2(ptr + off / kPerUnit<Element>);
}
