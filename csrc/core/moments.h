/* Moments, for host and device: the exact count, sum and sum of squares of some elements. Check,
 * scale and merge them, and find their variance. state.h says what readable and normal mean. */
#pragma once

#include "core/finish.h"

/* What a variance needs besides its vsum_result. */
typedef struct vsum_variance {
  int64_t correction;
  bool with_mean;
  int64_t mean_gap; /* in bytes, from each output to its mean */
} vsum_variance;

/* A view of the words of a VSUM_MOMENTS_F32 or VSUM_MOMENTS_F64. */
typedef struct vsum_moments {
  vsum_total sum, squares;
  int64_t *count;
} vsum_moments;

/* The words are `stride` apart. */
VSUM_INLINE vsum_moments vsum_moments_at(const void *words, int stride, vsum_dtype dtype) {
  const bool of_doubles = dtype == VSUM_MOMENTS_F64;
  vsum_moments moments;
  moments.sum = vsum_total_at(words, vsum_total_for(VSUM_TERM_VALUE, of_doubles));
  moments.sum.stride = stride;
  moments.squares = vsum_total_at(vsum_word(moments.sum, moments.sum.limbs + VSUM_FLAGS),
                                  vsum_total_for(VSUM_TERM_SQUARE, of_doubles));
  moments.squares.stride = stride;
  moments.count = vsum_word(moments.squares, moments.squares.limbs + VSUM_FLAGS);
  return moments;
}

/* Whether this may be word i of readable moments of the same type as `like`. */
VSUM_INLINE bool vsum_is_readable_moment(int64_t word, int i, vsum_moments like) {
  const int in_squares = i - (like.sum.limbs + VSUM_FLAGS);
  if (in_squares == like.squares.limbs + VSUM_FLAGS) return word >= 0 && word <= VSUM_MAX_COUNT;
  return in_squares < 0 ? vsum_is_readable_word(word, i, like.sum.limbs)
                        : vsum_is_readable_word(word, in_squares, like.squares.limbs);
}

VSUM_INLINE bool vsum_are_readable(vsum_moments moments) {
  const int last = moments.sum.limbs + moments.squares.limbs + 2 * VSUM_FLAGS;
  return vsum_is_readable(moments.sum) && vsum_is_readable(moments.squares) &&
         vsum_is_readable_moment(*moments.count, last, moments);
}

/* Makes every statistic NaN, for good. */
VSUM_INLINE void vsum_spoil_moments(vsum_moments moments) {
  vsum_set_special(moments.sum, VSUM_NAN_FLAG);
  vsum_set_special(moments.squares, VSUM_NAN_FLAG);
  *moments.count = VSUM_MAX_COUNT;
}

VSUM_INLINE void vsum_limit_count(vsum_moments moments) {
  if (*moments.count > VSUM_MAX_COUNT) vsum_spoil_moments(moments);
}

/* Repeats each element |times| times, and negates it if `times` is negative. Repeats come with the
 * elements of one input, so the count stays within 2^40. */
VSUM_INLINE void vsum_scale_moments(vsum_moments moments, int64_t times) {
  const int64_t repeats = times < 0 ? -times : times;
  vsum_scale(moments.sum, times);
  vsum_scale(moments.squares, repeats);
  *moments.count *= repeats;
}

/* Makes normal the word-by-word sum of two readable moments. */
VSUM_INLINE void vsum_carry_moments(vsum_moments moments) {
  vsum_scale_moments(moments, 1);
  vsum_limit_count(moments);
}

/* moments += other, as vsum_merge does. */
VSUM_INLINE void vsum_merge_moments(vsum_moments moments, vsum_moments other) {
  vsum_merge(moments.sum, other.sum);
  vsum_merge(moments.squares, other.squares);
  *moments.count += *other.count;
  vsum_limit_count(moments);
}

/* Multiplies a total, and carries it. The three words after it, which must be zero as a finite
 * total's flags are, become more limbs, so nothing is lost. */
VSUM_INLINE vsum_total vsum_multiply_widely(vsum_total total, int64_t times) {
  total.limbs += VSUM_FLAGS;
  *vsum_word(total, total.limbs - 1) = (int64_t)vsum_multiply_limbs(total, times);
  return total;
}

/* Of a total that has been carried. It is -1 if the total is zero. */
VSUM_INLINE int vsum_highest_limb(vsum_total total) {
  int top = total.limbs - 1;
  VSUM_ROLLED
  while (top >= 0 && !*vsum_word(total, top)) --top;
  return top;
}

/* The sum's unit, squared, is 2^10 units of the squares. So the sum is shifted by half of that. */
enum { VSUM_SUM_SHIFT = 5 };
static_assert(2 * (VSUM_UNIT_EXPONENT - VSUM_SUM_SHIFT) == VSUM_UNIT_EXPONENT - 5 * VSUM_LIMB_BITS,
              "the squares' first limb is twice the sum's, less 5");

/* from -= sum^2, by long multiplication. It changes `sum`. Returns false if the square has no room,
 * which the sum of 2^61 finite elements always has. */
VSUM_INLINE bool vsum_subtract_square(vsum_total from, vsum_total sum) {
  vsum_total wide = vsum_multiply_widely(sum, 1 << VSUM_SUM_SHIFT);
  if (*vsum_word(wide, wide.limbs - 1) < 0)
    *vsum_word(wide, wide.limbs - 1) = (int64_t)vsum_multiply_limbs(wide, -1);
  const int top = vsum_highest_limb(wide);
  if (2 * top + 1 >= from.limbs) return false;
  int low = 0;
  VSUM_ROLLED
  while (low < top && !*vsum_word(wide, low)) ++low;
  VSUM_ROLLED
  for (int k = 2 * low; k <= 2 * top; ++k) { /* limbs i and k - i meet twice, unless they are one */
    uint64_t lows = 0, highs = 0;
    VSUM_ROLLED
    for (int i = k - top > low ? k - top : low; 2 * i <= k; ++i) {
      const uint64_t product =
          (uint64_t)(uint32_t)*vsum_word(wide, i) * (uint32_t)*vsum_word(wide, k - i);
      const uint32_t times = 2 * i < k ? 2 : 1;
      lows += (uint64_t)(uint32_t)product * times;
      highs += (product >> VSUM_LIMB_BITS) * times;
    }
    *vsum_word(from, k) -= (int64_t)lows;
    *vsum_word(from, k + 1) -= (int64_t)highs;
  }
  return true;
}

/* Some neighbouring limbs of a total. */
typedef struct vsum_reach {
  int low, end;
} vsum_reach;

/* Widens `reach` to hold each of the total's limbs that is not zero. */
VSUM_INLINE vsum_reach vsum_with_limbs_of(vsum_reach reach, vsum_total total) {
  for (int i = 0; i < total.limbs; ++i) {
    const bool used = *vsum_word(total, i) != 0;
    reach.low = used && i < reach.low ? i : reach.low;
    reach.end = used && i >= reach.end ? i + 1 : reach.end;
  }
  return reach;
}

/* The total's limbs from `low` on, and up to `end` if it has so many. There is at least one. */
VSUM_INLINE vsum_total vsum_part_of(vsum_total total, int low, int end) {
  const int limbs = (end < total.limbs ? end : total.limbs) - low;
  const vsum_total part = {vsum_word(total, low), total.stride, total.first + low,
                           limbs > 0 ? limbs : 1};
  return part;
}

/* Ten limbs have at least 289 bits. Two divisors of up to 2^62 leave 165, which fill a prefix. */
enum { VSUM_DIVIDED_LIMBS = 10 };
static_assert(VSUM_DIVIDED_LIMBS < (int)VSUM_WORDS, "they fit in the words of any sum");

/* The prefix of number / (a * b), for a positive number that has been carried, and whose highest
 * limb is `top`. It works in `room`. Rounding down twice is rounding down once, so neither the
 * limbs that are left out nor the first remainder can change the whole part of the last quotient.
 */
VSUM_INLINE vsum_prefix vsum_prefix_of_quotient(vsum_total number, int top, uint64_t a, uint64_t b,
                                                vsum_total room) {
  const int below = top - VSUM_DIVIDED_LIMBS; /* room's limb 0, which only says "and a bit" */
  room.first = number.first + below;
  room.limbs = VSUM_DIVIDED_LIMBS + 1;
  bool inexact = false;
  VSUM_ROLLED
  for (int i = 0; i <= below; ++i) inexact |= *vsum_word(number, i) != 0;
  VSUM_ROLLED
  for (int i = 1; i < room.limbs; ++i)
    *vsum_word(room, i) = below + i >= 0 ? *vsum_word(number, below + i) : 0;
  VSUM_ROLLED
  for (int pass = 0; pass < 2; ++pass) {
    const uint64_t divisor = pass ? b : a;
    vsum_u128 left = 0;
    VSUM_ROLLED
    for (int i = VSUM_DIVIDED_LIMBS; i > 0; --i) {
      bool unused = false;
      left = left << VSUM_LIMB_BITS | (uint64_t)*vsum_word(room, i);
      const uint64_t quotient = vsum_solve(left, divisor, &unused);
      left -= (vsum_u128)quotient * divisor;
      *vsum_word(room, i) = (int64_t)quotient;
    }
    inexact |= left != 0;
  }
  *vsum_word(room, 0) = inexact;
  return vsum_prefix_of(room);
}

/* The variance of readable moments, (n * squares - sum^2) / (n * (n - correction)), as a prefix or
 * a *flag. It changes them. `count` is 1, or 2 for the parts of complex numbers, whose variances
 * are added. Moments that no numbers have, such as those with a negative variance, give NaN. */
VSUM_INLINE vsum_prefix vsum_prefix_of_variance(const vsum_moments *parts, int count,
                                                int64_t correction, int *flag) {
  const vsum_prefix none = {0, 0, false, false};
  const int64_t n = *parts->count;
  *flag = VSUM_NAN_FLAG;
  if (count == 2) vsum_merge(parts->squares, parts[1].squares);
  if (!n || n != *parts[count - 1].count || !vsum_is_finite(parts->squares)) return none;
  /* Most limbs are zeros, and are left out. Limb k of the sums must stay limb 2 k of the squares.
   * With two to spare, a square of the sum that has no room is more than n times the squares. */
  const vsum_reach empty = {parts->squares.limbs - 1, 0};
  const vsum_reach squares = vsum_with_limbs_of(empty, parts->squares);
  vsum_reach sums = {squares.low / 2, 0};
  VSUM_ROLLED
  for (int i = 0; i < count; ++i)
    sums = vsum_with_limbs_of(sums, i ? parts[count - 1].sum : parts->sum);
  const vsum_total scaled =
      vsum_multiply_widely(vsum_part_of(parts->squares, 2 * sums.low, squares.end + 2), n);
  VSUM_ROLLED
  for (int i = 0; i < count; ++i) {
    const vsum_total sum = i ? parts[count - 1].sum : parts->sum;
    if (!vsum_is_finite(sum) ||
        !vsum_subtract_square(scaled, vsum_part_of(sum, sums.low, sums.end)))
      return none;
  }
  int64_t *const highest = vsum_word(scaled, scaled.limbs - 1);
  *highest = (int64_t)vsum_multiply_limbs(scaled, 1);
  const int top = vsum_highest_limb(scaled);
  if (*highest < 0 || (n <= correction && top < 0)) return none;
  *flag = n <= correction ? VSUM_PLUS_INF_FLAG : VSUM_NO_FLAG;
  if (n <= correction || top < 0) return none;
  return vsum_prefix_of_quotient(scaled, top, (uint64_t)n, (uint64_t)(n - correction), parts->sum);
}

/* The finish of readable moments, which it may change. If the output is moments too, it adds them
 * to it. If not, `term` says what the ending applies to: their sum, or else their variance. `count`
 * is as above. */
VSUM_INLINE void vsum_finish_moments(const vsum_moments *parts, int count, vsum_term term,
                                     vsum_result result, vsum_variance variance, void *out) {
  if (vsum_is_moments(result.dtype)) {
    const vsum_moments into = vsum_moments_at(out, 1, result.dtype);
    if (!vsum_are_readable(into)) vsum_spoil_moments(into);
    vsum_merge_moments(into, *parts);
    return;
  }
  /* One loop for both results keeps one copy of the rounding in a kernel. */
  const bool varies = term == VSUM_TERM_MOMENTS;
  VSUM_ROLLED
  for (int step = varies && !variance.with_mean; step <= (int)varies; ++step) {
    const bool is_mean = varies && !step;
    const vsum_result ending = {is_mean ? VSUM_ENDING_DIVIDE : result.ending, result.dtype,
                                *parts->count};
    int flag = vsum_flag_of(parts->sum);
    const vsum_prefix prefix =
        step ? vsum_prefix_of_variance(parts, count, variance.correction, &flag)
             : vsum_prefix_of(parts->sum);
    vsum_round_prefix(prefix, flag, false, ending, (char *)out + (is_mean ? variance.mean_gap : 0));
  }
}
