#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>

enum { WORKERS = 4, ROUNDS = 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static char order[WORKERS * ROUNDS + 1];
static int taken, cleaned_up;
static atomic_int flag;

static void *work(void *name)
{
	pthread_barrier_wait(&barrier);
	for (int round = 0; round < ROUNDS; round++) {
		pthread_mutex_lock(&lock);
		order[taken++] = *(char *)name;
		getppid(); /* a chance to be interrupted with the lock held */
		pthread_cond_broadcast(&changed);
		pthread_mutex_unlock(&lock);
		getppid();
	}
	return (void *)(intptr_t)gettid();
}

static void clean_up(void *unused)
{
	(void)unused;
	cleaned_up = 1;
}

static void *read_for_ever(void *fd)
{
	char byte;
	pthread_cleanup_push(clean_up, NULL);
	CHECK(read(*(int *)fd, &byte, 1) == 1);
	pthread_cleanup_pop(0);
	return NULL;
}

static void *set_flag_late(void *unused)
{
	usleep(3000);
	flag = 1;
	return unused;
}

static void *find_signal_stack(void *stack)
{
	CHECK(sigaltstack(NULL, stack) == 0);
	return NULL;
}

static void *outlive_main(void *main_thread)
{
	CHECK(pthread_join(*(pthread_t *)main_thread, NULL) == 0);
	puts("outlived main");
	return NULL;
}

int main(void)
{
	static char names[] = "abcd";
	static pthread_t threads[WORKERS], self;
	void *result;
	open_device();

	pthread_barrier_init(&barrier, NULL, WORKERS);
	for (int i = 0; i < WORKERS; i++)
		CHECK(pthread_create(&threads[i], NULL, work, &names[i]) == 0);
	pthread_mutex_lock(&lock);
	while (taken < WORKERS * ROUNDS)
		pthread_cond_wait(&changed, &lock);
	pthread_mutex_unlock(&lock);
	for (int i = 0; i < WORKERS; i++) {
		CHECK(pthread_join(threads[i], &result) == 0);
		CHECK((intptr_t)result == getpid() + 1 + i);
	}
	puts(order);

	struct timespec deadline;
	int64_t start = now_ms();
	sem_t never;
	sem_init(&never, 0, 0);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += 7;
	FAILS_WITH(sem_timedwait(&never, &deadline), ETIMEDOUT);
	CHECK(took_ms(start, 7000));

	int ends[2];
	CHECK(pipe(ends) == 0);
	CHECK(pthread_create(&threads[0], NULL, read_for_ever, &ends[0]) == 0);
	usleep(1000);
	CHECK(pthread_cancel(threads[0]) == 0 && pthread_join(threads[0], &result) == 0);
	CHECK(result == PTHREAD_CANCELED && cleaned_up);

	CHECK(pthread_create(&threads[0], NULL, set_flag_late, NULL) == 0);
	while (!flag)
		sched_yield();

	/* A thread takes over the runtime's signal stack from one that has ended. */
	stack_t stacks[2];
	CHECK(pthread_join(threads[0], NULL) == 0);
	for (int i = 0; i < 2; i++)
		CHECK(pthread_create(&threads[0], NULL, find_signal_stack, &stacks[i]) == 0 && pthread_join(threads[0], NULL) == 0);
	CHECK(stacks[0].ss_sp && stacks[0].ss_sp == stacks[1].ss_sp);

	self = pthread_self();
	CHECK(pthread_create(&threads[0], NULL, outlive_main, &self) == 0);
	pthread_exit(NULL);
}
