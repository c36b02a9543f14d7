/* An output in doubt: its terms are copied side by side, a chunk at a time, into an exact total. */
#include "cpu/engines/engines.h"
#include "cpu/scatter/groups.h"

void vsum_add_exactly(const vsum_scatter_plan *plan, vsum_scattered_terms terms, char *out) {
  _Alignas(64) char chunk[VSUM_CHUNK * sizeof(double)];
  const vsum_dtype dtype = plan->job->dtype;
  if (dtype != VSUM_F64 && !vsum_is_f32_or_half(dtype)) __builtin_unreachable();
  const int64_t size = plan->size, length = VSUM_CHUNK;
  vsum_plan adding = {.loops = plan->loops,
                      .trace = {.engine = VSUM_ENGINE_EXACT, .term = VSUM_TERM_VALUE}};
  vsum_whole_layout(&(vsum_tensor){chunk, dtype, 0, 1, &length, NULL}, &adding.layout);

  const vsum_dtype total_type = vsum_total_for(VSUM_TERM_VALUE, dtype == VSUM_F64);
  int64_t words[VSUM_MOST_WORDS];
  memset(words, 0, (size_t)vsum_format_of(total_type).size);
  const vsum_total total = vsum_total_at(words, total_type);
  vsum_copy_element(chunk, out, size);
  for (int64_t i = 0, filled = 1; i < terms.count && vsum_flag_of(total) != VSUM_NAN_FLAG;
       filled = 0) {
    if (i) vsum_scale(total, 1); /* carries, so that no limb can overflow */
    for (; filled < length && i < terms.count; ++filled, ++i) {
      const char *term = terms.first + (terms.offsets ? terms.offsets[i] : i * size);
      vsum_copy_element(chunk + filled * size, term, size);
    }
    const vsum_indices all = vsum_indices_of(&adding.layout.reduced, (vsum_place){{0}}, 0, filled);
    vsum_total_terms(&adding, &adding.layout, VSUM_TERM_VALUE, all, total);
  }
  vsum_finish(total, (vsum_result){VSUM_ENDING_NONE, dtype, 0}, out);
}
