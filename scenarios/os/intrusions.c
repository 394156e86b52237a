/*
 * Looks at what is hard to simulate unnoticed, and then exits with the given status.
 *
 * Usage: intrusions CASE [STATUS]
 */
#include "check.h"
#include <cpuid.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { MIB = 1 << 20 };

static long resident_kib(const char *source)
{
	struct rusage usage;
	long kib = 0;
	if (!strcmp(source, "rusage"))
		return getrusage(RUSAGE_SELF, &usage), usage.ru_maxrss;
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
