// A call's plan: every launch, with its shape and arguments. Making one queues nothing, and running
// one decides nothing.
#pragma once

#include <new>
#include <tuple>

#include "core/job.h"
#include "cuda/context.cuh"
#include "cuda/finish/sink.cuh"
#include "cuda/library_tuning.cuh"
#include "cuda/sources/list.cuh"

namespace vsum {

enum class Engine { kTotals, kF32, kWide, kGroups };

// The part of a plan that can be printed.
struct Outline {
  Engine engine = Engine::kTotals;
  vsum_term term = VSUM_TERM_VALUE;
  size_t scratch = 0, cleared = 0;  // bytes: that it needs, and of those, that must start as zero
  int count = 0;
  Launch launches[2];
};

// Scratch memory comes after the plan, so an argument that needs it overloads this.
template <class Argument>
void give_scratch(Argument &, char *) {}

class Plan : public Outline {
 public:
  Plan() {}  // NOLINT: `= default` would let `Plan{}` clear 8 KiB of arguments

  template <class... Args>
  void add(const Launch &launch, void (*kernel)(Args...), const Args &...args) {
    using Stored = std::tuple<void (*)(Args...), Args...>;
    static_assert(sizeof(Stored) <= sizeof(Call::stored));
    launches[count] = launch;
    Call &call = calls_[count++];
    new (call.stored) Stored(kernel, args...);
    call.start = [](const Context &context, const Launch &how, void *stored, char *memory) {
      return std::apply(
          [&](auto function, auto &...arguments) {
            (give_scratch(arguments, memory), ...);
            return launch_kernel(context, how, function, arguments...);
          },
          *static_cast<Stored *>(stored));
    };
  }

  vsum_status run(const Context &context);

 private:
  struct Call {
    vsum_status (*start)(const Context &, const Launch &, void *stored, char *scratch);
    alignas(16) char stored[sizeof(void *) + 4096];
  } calls_[2];
};

// One layout, and what becomes of its sums.
struct Task {
  const vsum_layout &layout;
  vsum_dtype total;  // wide enough for the terms
  vsum_result result;
  vsum_variance variance = {};

  // Whether each output counts its own terms.
  bool is_counted() const {
    return layout.term == VSUM_TERM_MOMENTS || vsum_selects(&layout);
  }

  Sink sink() const {
    return {layout.out, result, layout.times};
  }
};

// planner.cu: which engine serves which call.
Engine engine_for_dense(vsum_term term, vsum_dtype dtype);
void make_plan(const Context &context, const vsum_job &job, Plan *plan);
void make_plan(const Context &context, const Task &task, Plan *plan);
void make_plan(const Context &context, vsum_term term, const Inputs &inputs, Sink sink, Plan *plan);

// Each engine adds its launches to the plan.
void plan_totals(const Task &task, bool clear, Plan *plan);  // `clear` leaves the input zero
void plan_f32(const Context &context, const Task &task, Plan *plan);
void plan_f32(const Context &context, const Inputs &inputs, Sink sink, Plan *plan);
void plan_wide(const Context &context, const Task &task, Plan *plan);
void plan_wide(const Context &context, const Inputs &inputs, Sink sink, Plan *plan);
void plan_groups(const Context &context, const Task &task, Plan *plan);

// run.cu: plans a job that has been checked, and queues it.
vsum_status run_job(const Context &context, const vsum_job &job);

}  // namespace vsum
