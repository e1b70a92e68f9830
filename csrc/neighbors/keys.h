// A position along the curve through a grid's cells. Parameter: kKeyWords, if it is not 1.
#ifndef kKeyWords
#define kKeyWords 1
#endif

// One word tells too few cells apart along each of many axes. A second holds the coarser levels.
struct CurveKey {
  Key words[kKeyWords];

  GS_FUNCTION static CurveKey fetched(const CurveKey& key) {
    CurveKey copy;
    GS_UNROLL for (int word = 0; word < kKeyWords; ++word)
      copy.words[word] = fetch(key.words[word]);
    return copy;
  }

  // The bits from `shift` up to the end of their word.
  GS_FUNCTION Key from_bit(int shift) const {
    return kKeyWords > 1 && shift >= 64 ? words[kKeyWords - 1] >> (shift - 64) : words[0] >> shift;
  }

  // The number of bits up to and including the highest in which two keys differ.
  GS_FUNCTION int differing_width(const CurveKey& other) const {
    GS_UNROLL for (int word = kKeyWords - 1; word > 0; --word)
      if (const Key differing = words[word] ^ other.words[word]) return 64 * word + bit_width(differing);
    return bit_width(words[0] ^ other.words[0]);
  }
};
