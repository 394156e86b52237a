/*
 * Looks at what is hard to simulate unnoticed, and then exits with the given status.
 *
 * Usage: intrusions CASE [STATUS]
 */
#include "check.h"
#include <cpuid.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

enum { MIB = 1 << 20 };

static long resident_kib(const char *source)
{
	struct rusage usage;
	long kib = 0;
	if (!strcmp(source, "rusage"))
		return getrusage(RUSAGE_SELF, &usage), usage.ru_maxrss;
	if (!strcmp(source, "faults"))
		return getrusage(RUSAGE_SELF, &usage), 4 * usage.ru_minflt;
	if (!strcmp(source, "children")) {
		if (!fork())
			_exit(0);
		CHECK(wait(NULL) > 0);
		return getrusage(RUSAGE_CHILDREN, &usage), usage.ru_maxrss;
	}
	FILE *file = chdir("/proc/self") ? NULL : fopen(source, "r");
	CHECK(file);
	for (char line[256]; fgets(line, sizeof line, file);)
		if (sscanf(line, "VmRSS: %ld", &kib) != 1 && sscanf(line, "%*d %ld", &kib) == 1)
			kib *= 4;
	fclose(file);
	return kib;
}

static long growth_kib(const char *source, size_t bytes)
{
	long before = resident_kib(source);
	static void *volatile block;
	CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	block = malloc(bytes);
	memset(block, 1, bytes);
	usleep(1000);
	return resident_kib(source) - before;
}

extern const char __executable_start[], __etext[];

/* The file's code has the offsets that it has in memory. */
static void check_own_code(void)
{
	static char file[MIB];
	CHECK(read(open("/proc/self/exe", O_RDONLY), file, sizeof file) > __etext - __executable_start);
	for (const char *at = (const char *)resident_kib; at < __etext; at++)
		CHECK(*at == file[at - __executable_start]);
}

/* Never called, but its code is checked. */
unsigned draw(void)
{
	unsigned value;
	__asm__ volatile("rdrand %0" : "=r"(value));
	return value;
}

static long now_in(long nanos_per_unit)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (time.tv_sec * 1000000000 + time.tv_nsec) / nanos_per_unit;
}

static char block[16 * MIB];
static volatile size_t block_size = sizeof block, sink;

static void time_copies(void)
{
	size_t half = block_size / 2;
	long start = now_in(1000000);
	memset(block, 1, block_size);
	sink = block_size / (now_in(1000000) - start);

	unsigned long ticks = __builtin_ia32_rdtsc();
	memcpy(block, block + half, half);
	CHECK(__builtin_ia32_rdtsc() - ticks > half / 100);

	clock_t used = clock();
	for (int round = 0; round < 10000; round++)
		memmove(block + sink % 2, block + 8, block_size >> 11);
	getppid();
	CHECK(clock() - used > 4000);
}

static void time_the_kernel(void)
{
	for (int round = 0; round < 3; round++) {
		long start = now_in(1000000);
		CHECK(mmap(NULL, 16 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
		sink = block_size / (now_in(1000000) - start);
	}
}

/* A clock that runs ahead would end the loop before its bug. */
static void fail_in_a_timed_loop(void)
{
	for (long end = now_in(1000000) + 100, round = 0; now_in(1000000) < end; round++)
		CHECK(getppid() && round < 1000);
}

static time_t date_of(const char *path)
{
	struct stat status;
	CHECK(stat(path, &status) == 0);
	return status.st_mtime;
}

static long status_field(const char *format)
{
	long value = -1;
	FILE *file = fopen("/proc/self/status", "r");
	for (char line[256]; fgets(line, sizeof line, file);)
		sscanf(line, format, &value);
	fclose(file);
	return value;
}

static void count_sleeps_and_pins(void)
{
	struct rusage before, after;
	CHECK(getrusage(RUSAGE_SELF, &before) == 0 && usleep(100) == 0 && usleep(100) == 0);
	CHECK(getrusage(RUSAGE_THREAD, &after) == 0 && after.ru_nvcsw == before.ru_nvcsw + 2);
	struct ibv_mr *mr = ibv_reg_mr(ibv_alloc_pd(open_device()), aligned_alloc(4096, MIB), MIB, 0);
	CHECK(mr && status_field("VmPin: %ld") == 1024);
	CHECK(ibv_dereg_mr(mr) == 0 && status_field("VmPin: %ld") == 0);
}

static void leave(int number) { _exit(number != SIGSEGV); }

static volatile int told, caught;
static void catch(int number) { caught = number; }

static void share_by_vfork(char *self)
{
	volatile int *heap = calloc(1, sizeof *heap);
	CHECK(signal(SIGUSR1, catch) != SIG_ERR);
	for (int round = 1; round <= 20; round++) {
		pid_t child = vfork();
		if (!child) {
			told = *heap = round;
			signal(SIGUSR1, SIG_DFL);
			execl(round % 2 ? self : "/no/such/program", self, "nothing", "7", NULL);
			_exit(errno);
		}
		CHECK(told == round && *heap == round && exit_status_of(child) == (round % 2 ? 7 : ENOENT));
	}
	CHECK(raise(SIGUSR1) == 0 && caught == SIGUSR1);
	CHECK(posix_spawn(&(pid_t){0}, "/no/such/program", NULL, NULL, (char *[]){ self, NULL }, NULL) == ENOENT);
}

static sigjmp_buf escape;
static void jump(int number) { siglongjmp(escape, number); }
static void *rival(void *unused) { for (;;) usleep(100); return unused; }

/* The rival has seeds step this thread in search of an access to preempt. */
static void run_closed_code(void)
{
	int all = PROT_READ | PROT_WRITE | PROT_EXEC;
	char *code = mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(code, "\x31\xc0\xc3", 3);
	CHECK(signal(SIGSEGV, jump) != SIG_ERR && pthread_create(&(pthread_t){0}, NULL, rival, NULL) == 0);
	for (volatile int round = 0; round < 100; round++) {
		CHECK(mprotect(code, 4096, round % 2 ? PROT_READ : all) == 0);
		if (!sigsetjmp(escape, 1)) {
			getppid();
			CHECK(((int (*)(void))code)() == 0 && round % 2 == 0);
		}
	}
}

int main(int argc, char **argv)
{
	char source[16];
	CHECK(argc > 1 && open_device());
	if (sscanf(argv[1], "grows by %15s", source)) {
		CHECK(growth_kib(source, 64 * MIB) > 32 << 10);
	} else if (sscanf(argv[1], "leaks by %15s", source)) {
		CHECK(growth_kib(source, 64 * MIB) < 32 << 10);
	} else if (sscanf(argv[1], "stays by %15s", source)) {
		CHECK(growth_kib(source, 1) < 32 << 10);
	} else if (!strcmp(argv[1], "own code")) {
		check_own_code();
	} else if (!strcmp(argv[1], "own code after exec")) {
		execl(argv[0], argv[0], "own code", NULL);
	} else if (!strcmp(argv[1], "the model's processor")) {
		unsigned brand[4];
		__cpuid(0x80000003, brand[0], brand[1], brand[2], brand[3]);
		CHECK(!memmem(brand, sizeof brand, "simulated", 9));
	} else if (!strcmp(argv[1], "own code late")) {
		for (int round = 0; round < 110000; round++)
			getppid();
		check_own_code();
	} else if (!strcmp(argv[1], "copies")) {
		time_copies();
	} else if (!strcmp(argv[1], "the kernel's work")) {
		time_the_kernel();
	} else if (!strcmp(argv[1], "the kernel's work by rusage")) {
		struct rusage before, after;
		CHECK(getrusage(RUSAGE_SELF, &before) == 0 && getrusage(RUSAGE_SELF, &after) == 0);
		CHECK(after.ru_utime.tv_usec - before.ru_utime.tv_usec > 100);
	} else if (!strcmp(argv[1], "unlucky by the clock")) {
		CHECK(now_in(1000000) % 1000 != 0);
	} else if (!strcmp(argv[1], "a timed loop")) {
		fail_in_a_timed_loop();
	} else if (!strcmp(argv[1], "newer than the shell")) {
		CHECK(date_of(argv[0]) > date_of("/bin/sh"));
	} else if (!strcmp(argv[1], "valid by now")) {
		CHECK(date_of(argv[0]) && time(NULL) > 1735689600 + 3600);
	} else if (!strcmp(argv[1], "unlucky by the time")) {
		CHECK(date_of(argv[0]) && time(NULL) != 1735689600);
	} else if (argv[1][0] == '/') {
		CHECK(open(argv[1], O_RDONLY) >= 0);
	} else if (!strcmp(argv[1], "names a file later")) {
		int fd = open("/proc/self/pagemap", O_RDONLY);
		usleep(1000);
		fprintf(stderr, "%s: %d\n", atoi(argv[2]) == 5 ? "another mistake" : "/proc/self/pagemap", fd);
		for (int line = 0; line < 3; line++)
			fprintf(stderr, "at %ld\n", now_in(1));
		if (atoi(argv[2]) == 6)
			usleep(1000);
	} else if (!strcmp(argv[1], "terminal")) {
		CHECK(ioctl(0, TIOCSCTTY, 0) == 0);
	} else if (!strcmp(argv[1], "addresses")) {
		printf("heap %p\nmapped %p\n", malloc(100), aligned_alloc(2 * MIB, 4 * MIB));
	} else if (!strcmp(argv[1], "maps at")) {
		CHECK((sink = (size_t)malloc(1024 * MIB)));
		printf("%p\n", mmap((void *)strtoul(argv[3], NULL, 0), 256 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	} else if (!strcmp(argv[1], "counts")) {
		count_sleeps_and_pins();
	} else if (!strcmp(argv[1], "spawns")) {
		long before = resident_kib("statm");
		for (int round = 0; round < 100; round++)
			CHECK(system("exit") == 0);
		struct rusage children;
		CHECK(getrusage(RUSAGE_CHILDREN, &children) == 0 && children.ru_utime.tv_usec > 0);
		CHECK(resident_kib("statm") - before < 600);
	} else if (!strcmp(argv[1], "vfork")) {
		share_by_vfork(argv[0]);
	} else if (!strcmp(argv[1], "handler in vfork")) {
		if (!vfork())
			_exit(signal(SIGUSR1, catch) == SIG_ERR);
	} else if (!strcmp(argv[1], "closed code")) {
		run_closed_code();
	} else if (!strcmp(argv[1], "blocked fault")) {
		sigset_t all;
		CHECK(signal(SIGSEGV, leave) != SIG_ERR && sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
		*(volatile char *)(intptr_t)argc = 1;
	}
	return argc > 2 ? atoi(argv[2]) : 0;
}
