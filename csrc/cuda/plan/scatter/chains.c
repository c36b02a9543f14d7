/* Plans the method of chains, for a few rows into a large x. */
#include "cuda/plan/scatter/scatter.h"

static const vsum_family link_family = {"link", "scatter/chains.cuh", "scatter::link_kernel<%d>"},
                         add_family = {"add", "scatter/chains.cuh",
                                       "scatter::add_chains_kernel<TypeOf<%d>, %d, %d>"};

void vsum_add_chains(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_chains *chains = &all->chains;
  const int64_t rows = (int64_t)all->sources.walk.slots;
  const int64_t joint_words = joint_words_for(job, &all->outputs);
  *chains = (vsum_chains){.source = all->sources.data,
                          .entry_bits = bits_for(2 * rows),
                          .joint_words = (uint64_t)joint_words,
                          .threads = vsum_walk_of_threads(rows, 1, &all->outputs)};
  vsum_reserve(plan, (void *)&all->clear_counts.words, 0);
  vsum_reserve(plan, (void *)&chains->entries,
               (int64_t)sizeof(vsum_chain_entry) << chains->entry_bits);
  vsum_reserve(plan, (void *)&chains->joints_taken, sizeof(unsigned));
  vsum_reserve(plan, (void *)&chains->joints, rows / (kMostInChain + 1) * joint_words * 8);
  all->clear_counts = (vsum_clear){.count = plan->scratch_used / 8};
  vsum_reserve(plan, (void *)&chains->links, rows * (int64_t)sizeof(vsum_link));

  vsum_add_clear(setting, &all->clear_counts, plan);
  add_step(setting,
           (vsum_launch){.kernel = {&link_family, {kScatterBlocksPerSm}},
                         .blocks = divide_up(rows, kThreads),
                         .arguments = {chains, &all->sources}},
           plan);
  const bool aligned = all->outputs.unit != 1;
  add_step(setting,
           (vsum_launch){.kernel = {&add_family, {job->dtype, aligned, adding_blocks_per_sm(job)}},
                         .blocks = divide_up((int64_t)chains->threads.slots, kThreads),
                         .arguments = {chains, &all->outputs},
                         .reads = aligned ? "vectors" : "elements"},
           plan);
}
