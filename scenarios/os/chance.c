/* Prints what differs from run to run on a real machine. */
#include "check.h"
#include <sys/auxv.h>
#include <sys/random.h>
#include <x86intrin.h>

static uint64_t __attribute__((noinline)) stack_junk(void)
{
	uint64_t junk[4096], sum = 0;
	__asm__ volatile("" : "=m"(junk));
	for (size_t i = 0; i < 4096; i++)
		sum = sum * 31 + junk[i];
	return sum;
}

static void *in_thread(void *unused)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&lock);
	printf("owner %d, junk %lx\n", lock.__data.__owner, stack_junk());
	return unused;
}

int main(void)
{
	uint64_t random[2], junk = stack_junk();
	char name[64];
	pthread_t thread;
	open_device();
	CHECK(getrandom(&random[0], 8, 0) == 8 && read(open("/dev/urandom", O_RDONLY), &random[1], 8) == 8);
	CHECK(random[0] != random[1] && gethostname(name, sizeof name) == 0);
	printf("random %lx %lx\n", random[0], random[1]);
	__asm__ volatile("rdrand %0; rdseed %1" : "=r"(random[0]), "=r"(random[1]) : : "cc");
	CHECK(random[0] != random[1]);
	printf("instructions %lx %lx\n", random[0], random[1]);
	printf("%s, pid %d, cpu %d, time %ld, tsc %llu\n", name, getpid(), sched_getcpu(), time(NULL), __rdtsc());
	printf("stack %p, heap %p, code %p\n", (void *)name, malloc(1), (void *)main);
	printf("AT_RANDOM %lx, junk %lx\n", *(uint64_t *)getauxval(AT_RANDOM), junk);
	CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
	printf("junk %lx\n", stack_junk());
	return 0;
}
