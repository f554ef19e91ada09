/* Stacks to run CUDA threads on, and the switch between them. */
#pragma once

#include <stddef.h>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace emulator
{

/* One that was never started stands for the stack of the calling thread. */
class Fiber
{
  public:
    /* `entry` runs from the first switch to this fiber on, and never returns. */
    void start(void (*entry)());
    /* This is the running fiber. Returns when another switches back to it. */
    void switch_to(Fiber &next);

  private:
    static void begin();
    void arrive();

    void (*entry)() = nullptr;
    const void *stack = nullptr;
    size_t stack_size = 0;
    void *sanitizer_stack = nullptr;
#ifdef __x86_64__
    void *stack_pointer = nullptr;
#else
    ucontext_t context;
#endif
};

} // namespace emulator
