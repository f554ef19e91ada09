#include "fiber.hpp"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include "machine.hpp"

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

#ifdef __x86_64__
/* swapcontext makes a system call, and is 25 times slower. */
extern "C" void emulator_switch_stack(void **save, void *load);
asm(R"(
    .pushsection .text
    .globl emulator_switch_stack
    .hidden emulator_switch_stack
    .type emulator_switch_stack, @function
emulator_switch_stack:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");
#endif

namespace emulator
{

constexpr size_t STACK_SIZE = 256 << 10, GUARD_SIZE = 64 << 10;

static Fiber *leaving, *entering;

void Fiber::start(void (*function)())
{
    void *memory = mmap(nullptr, GUARD_SIZE + STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect((char *)memory + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE))
        fault("no memory for a stack");
    char *bottom = (char *)memory + GUARD_SIZE;
    static unsigned started;
    entry = function;
    stack = bottom;
    stack_size = STACK_SIZE - started++ % 64 * 320; /* or the tops would all compete for one set of the cache */
#ifdef __x86_64__
    /* Six registers, where the switch returns to, and a null return address for that function. */
    void **frame = (void **)(bottom + stack_size) - 8;
    frame[6] = (void *)begin;
    stack_pointer = frame;
#else
    getcontext(&context);
    context.uc_stack = {bottom, 0, stack_size};
    makecontext(&context, begin, 0);
#endif
}

void Fiber::begin()
{
    entering->arrive();
    entering->entry();
}

void Fiber::arrive()
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(sanitizer_stack, &leaving->stack, &leaving->stack_size);
}

void Fiber::switch_to(Fiber &next)
{
    if (&next == this)
        return;
    leaving = this;
    entering = &next;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&sanitizer_stack, next.stack, next.stack_size);
#ifdef __x86_64__
    emulator_switch_stack(&stack_pointer, next.stack_pointer);
#else
    swapcontext(&context, &next.context);
#endif
    arrive();
}

} // namespace emulator
