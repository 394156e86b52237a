/*
 * Code that patches change, and that must not notice. With -DLIBRARY it is a library with one loop.
 *
 * Usage: patched LIBRARY
 */
#define _GNU_SOURCE
#ifdef LIBRARY
/* The dynamic linker picks a version of it. */
__attribute__((target_clones("avx2", "default"))) long count_until(volatile int *flag)
{
    long rounds = 0;
    while (!*flag)
        rounds++;
    return rounds;
}
#else
#include "connect.h"
#include <cpuid.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <x86intrin.h>

#define NOINLINE __attribute__((noinline))

static volatile int flag;

static void *set_flag(void *unused)
{
    usleep(1000);
    flag = 1;
    return unused;
}

static void await_with(long (*wait)(volatile int *))
{
    pthread_t thread;
    flag = 0;
    CHECK(pthread_create(&thread, NULL, set_flag, NULL) == 0);
    printf("%ld rounds\n", wait(&flag));
    CHECK(flag && pthread_join(thread, NULL) == 0);
}

/* Its only way round is a jump through a table. */
static long threaded(volatile int *flag)
{
    static void *const labels[] = {&&first, &&second, &&done};
    long rounds = 0;
    goto *labels[*flag * 2];
first:
    rounds++;
    goto *labels[*flag + 1];
second:
    rounds += 2;
    goto *labels[*flag * 2];
done:
    return rounds;
}

/* Its table leads straight back to the top, and so it has no jump backwards. */
static long switched(volatile int *flag)
{
    static void *const labels[] = {&&top, &&done};
    long rounds = 0;
top:
    rounds++;
    goto *labels[*flag];
done:
    return rounds;
}

/* Each of these takes the flag's address, and gives its rounds. */
long cramped(volatile int *), ping(volatile int *), undescribed(volatile int *);
__asm__(".text\n"
        /* Every instruction is a target, so none can move with another. */
        "cramped: .cfi_startproc; xor %eax, %eax; jnz 2f; jnz 3f; jnz 4f\n"
        "1: inc %eax; 2: mov (%rdi), %ecx; 3: test %ecx, %ecx; 4: jz 1b; ret; .cfi_endproc\n"
        "ping: .cfi_startproc; cmpl $0, (%rdi); jz pong; xor %eax, %eax; ret; .cfi_endproc\n"
        "pong: .cfi_startproc; inc %rdx; {disp32} jmp ping; .cfi_endproc\n"
        "undescribed: xor %eax, %eax; 1: inc %rax; cmpl $0, (%rdi); jz 1b; ret\n");

/* As a JIT compiler would make them: one loop that repeats its state, and one that counts. */
static void await_in_made_code(const unsigned char *code, size_t size)
{
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    await_with(memcpy(page, code, size));
}
static const unsigned char repeats[] = {0x31, 0xc0, 0x83, 0x3f, 0x00, 0x74, 0xfb, 0xc3};
static const unsigned char counts[] = {0x48, 0xff, 0xc0, 0x83, 0x3f, 0x00, 0x74, 0xf8, 0x31, 0xc0, 0xc3};

/* The carry flag and rcx live from round to round, and so does what is below the stack pointer. */
static NOINLINE void keep_flags_and_registers(void)
{
    unsigned long sum = 0, left = 100000, below;
    __asm__("lea -256(%%rsp), %%rsp; movq $7, -8(%%rsp); stc; 1: adc $-1, %0; dec %1; jnz 1b;"
            "mov -8(%%rsp), %2; lea 256(%%rsp), %%rsp"
            : "+r"(sum), "+c"(left), "=r"(below) : : "cc");
    CHECK(sum == 0 && left == 0 && below == 7);
}

static int *guarded;
static volatile int faults;
extern const char faulting[];

static void on_fault(int signal, siginfo_t *info, void *context)
{
    void *frames[8];
    faults += signal == SIGSEGV && info->si_addr == guarded;
    CHECK(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] == (long)faulting);
    CHECK(backtrace(frames, 8) >= 5);
    mprotect(guarded, 4096, PROT_READ | PROT_WRITE);
}

/* A handler sees a moved instruction where it was, can unwind from there, and can go back to it. */
static NOINLINE void fault_in_a_moved_instruction(void)
{
    void *frames[1];
    backtrace(frames, 1);
    guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_RESETHAND}, NULL);
    int left = 3;
    __asm__ volatile("1: dec %0; faulting: incl (%1); test %0, %0; jnz 1b" : "+a"(left) : "D"(guarded) : "cc", "memory");
    CHECK(faults == 1 && *guarded == 3);
}

static unsigned long nanos(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
}

static void read_the_counter(void)
{
    unsigned cpu = 1;
    for (int i = 0; i < 10000; i++) {
        unsigned long before = nanos(), first = __rdtsc(), second = __rdtscp(&cpu);
        CHECK(before < first && first < second && second < nanos() && cpu == (unsigned)sched_getcpu());
    }
}

static void identify_the_processor(void)
{
    unsigned a, b, c, d;
    __cpuid(0, a, b, c, d);
    CHECK(b == signature_INTEL_ebx && c == signature_INTEL_ecx && d == signature_INTEL_edx);
    __cpuid(1, a, b, c, d);
    CHECK(a == 0x406f1 && b >> 24 == (unsigned)sched_getcpu() && __builtin_cpu_is("intel") && !__builtin_cpu_supports("avx512f"));
    register unsigned long wide __asm__("r9");
    unsigned long narrow = -1, half = -1;
    char is_valid;
    __asm__ volatile("rdrand %0; rdseed %k1; clc; rdrand %w2; setc %3"
                     : "=r"(wide), "+r"(narrow), "+r"(half), "=r"(is_valid) : : "cc");
    unsigned long random = wide;
    CHECK(is_valid && narrow >> 32 == 0 && half >> 16 == -1ul >> 16 && random != narrow);
    printf("random %lx\n", random);
}

int main(int argc, char **argv)
{
    open_nic(0);
    if (!strcmp(argv[1], "made")) {
        await_in_made_code(counts, sizeof counts);
        return 0;
    }
    /* The second time it has been unloaded, and comes back unpatched. */
    for (int times = 0; times < 2; times++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library);
        await_with(dlsym(library, "count_until"));
        CHECK(dlclose(library) == 0);
    }
    await_with(threaded);
    await_with(switched);
    await_with(cramped);
    await_with(ping);
    await_with(undescribed);
    await_in_made_code(repeats, sizeof repeats);
    keep_flags_and_registers();
    fault_in_a_moved_instruction();
    read_the_counter();
    identify_the_processor();
    if (argc == 2)
        CHECK(execl(argv[0], argv[0], argv[1], "again", NULL) == 0);
    return 0;
}
#endif
