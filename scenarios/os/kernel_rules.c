/* Corners of futex, epoll, signals, sockets and processes. The same checks pass on the real kernel. */
#include "check.h"
#include <linux/futex.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

static int words[2];

static long futex(int *word, int operation, int value, long second, int *other, int third)
{
	return syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, second, other, third);
}

static void *wait_on(void *word)
{
	CHECK(futex(word, FUTEX_WAIT, 0, 0, NULL, 0) == 0);
	return NULL;
}

/* Requeueing waiters onto their own word counts them. */
static void start_waiters(int *word, int count)
{
	pthread_t thread;
	for (int i = 0; i < count; i++)
		CHECK(pthread_create(&thread, NULL, wait_on, word) == 0);
	while (futex(word, FUTEX_REQUEUE, 0, count, word, 0) < count)
		usleep(100);
}

static void futexes(void)
{
	FAILS_WITH(futex(words, FUTEX_WAIT_BITSET, 0, 0, NULL, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_WAKE_BITSET, 1, 0, NULL, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1, 0, NULL, 0), ENOSYS);
	FAILS_WITH(futex(words, FUTEX_REQUEUE, -1, 0, words + 1, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_REQUEUE, 0, -1, words + 1, 0), EINVAL);
	FAILS_WITH(futex(words, FUTEX_WAIT, 1, (long)&(struct timespec){ 0, -1 }, NULL, 0), EINVAL);
	FAILS_WITH(futex(words, 99, 0, 0, NULL, 0), ENOSYS);
	FAILS_WITH(futex(words, FUTEX_REQUEUE, 0, 0, (int *)((char *)words + 1), 0), EINVAL);

	start_waiters(words, 4);
	CHECK(syscall(SYS_futex, words, FUTEX_WAKE, 1) == 0); /* without the private flag */
	CHECK(futex(words, FUTEX_WAKE, 0, 0, NULL, 0) == 1);
	CHECK(futex(words, FUTEX_WAKE, -1, 0, NULL, 0) == 1);
	start_waiters(words + 1, 1);
	CHECK(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1, FUTEX_OP(FUTEX_OP_ADD, -3, FUTEX_OP_CMP_GT, 0)) == 1);
	CHECK(words[1] == -3);
	CHECK(futex(words, FUTEX_WAKE_OP, 1, 1, words + 1, FUTEX_OP(FUTEX_OP_SET | 8u, 4, FUTEX_OP_CMP_LT, -2)) == 2);
	CHECK(words[1] == 16);
}

static void epoll_sets(void)
{
	struct epoll_event event;
	int set = epoll_create1(0), ends[2];
	CHECK(set >= 0 && pipe(ends) == 0);
	FAILS_WITH(epoll_wait(set, &event, 0, -1), EINVAL);
	FAILS_WITH(epoll_wait(ends[0], &event, 1, -1), EINVAL);
}

static pthread_mutex_t *robust;

static void *lock_and_end(void *unused)
{
	CHECK(pthread_mutex_lock(robust) == 0);
	return unused;
}

static void recover(void)
{
	CHECK(pthread_mutex_lock(robust) == EOWNERDEAD);
	CHECK(pthread_mutex_consistent(robust) == 0 && pthread_mutex_unlock(robust) == 0);
}

static void robust_mutexes(void)
{
	pthread_mutexattr_t kind;
	pthread_t thread;
	robust = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	CHECK(pthread_mutex_init(robust, &kind) == 0);
	CHECK(pthread_create(&thread, NULL, lock_and_end, NULL) == 0 && pthread_join(thread, NULL) == 0);
	recover();

	const int endings[] = { 0, -SIGKILL, -SIGSEGV };
	for (int i = 0; i < 3; i++) {
		int ends[2];
		CHECK(pipe(ends) == 0);
		pid_t child = fork();
		if (!child) {
			prctl(PR_SET_DUMPABLE, 0);
			lock_and_end(NULL);
			CHECK(write(ends[1], "", 1) == 1 && usleep(2000) == 0);
			if (endings[i] == -SIGSEGV)
				*(volatile int *volatile){ NULL } = 1;
			_exit(raise(-endings[i]));
		}
		CHECK(read(ends[0], &(char){ 0 }, 1) == 1);
		recover();
		CHECK(exit_status_of(child) == endings[i]);
	}
}

static void *await_event(void *set)
{
	struct epoll_event event;
	CHECK(epoll_wait(*(int *)set, &event, 1, -1) == 1 && event.data.u64 == 1ull << 40);
	return NULL;
}

static void *await_byte(void *fd)
{
	char byte;
	CHECK(read(*(int *)fd, &byte, 1) == 1 && byte == 'x');
	return NULL;
}

static int is_asleep(int tid)
{
	char path[64], state = 0;
	sprintf(path, "/proc/self/task/%d/stat", tid);
	FILE *file = fopen(path, "r");
	CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1 && fclose(file) == 0);
	return state == 'S';
}

static void *(*waiter)(void *);
static volatile int waiter_tid;

static void *tell_and_wait(void *fd)
{
	waiter_tid = gettid();
	return waiter(fd);
}

/* A call that is blocked keeps its file. */
static void close_under(void *(*wait)(void *), int fd, int sender)
{
	pthread_t thread;
	waiter = wait, waiter_tid = 0;
	CHECK(pthread_create(&thread, NULL, tell_and_wait, &fd) == 0);
	while (!waiter_tid || !is_asleep(waiter_tid))
		usleep(1000);
	CHECK(close(fd) == 0 && write(sender, "x", 1) == 1 && pthread_join(thread, NULL) == 0);
}

static void closing(void)
{
	int set = epoll_create1(0), ends[2];
	CHECK(pipe(ends) == 0);
	close_under(await_byte, ends[0], ends[1]);
	CHECK(pipe(ends) == 0);
	CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ EPOLLIN, { .u64 = 1ull << 40 } }) == 0);
	close_under(await_event, set, ends[1]);
}

static void select_reads_no_more_than_is_open(void)
{
	struct { fd_set set; char beyond[512]; } memory;
	memset(&memory, 0xff, sizeof memory);
	FD_ZERO(&memory.set);
	CHECK(select(4096, &memory.set, NULL, NULL, &(struct timeval){ 0, 0 }) == 0 && memory.beyond[0] == -1);
}

static void an_ignored_signal_interrupts_no_wait(void)
{
	sigset_t urgent, none;
	sigemptyset(&none), sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
	CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && raise(SIGURG) == 0);
	CHECK(ppoll(NULL, 0, &(struct timespec){ 0, 1000 }, &none) == 0);
}

static void spawning(void)
{
	pid_t child;
	char *arguments[] = { "true", NULL };
	CHECK(posix_spawn(&child, "/no/such/program", NULL, NULL, arguments, environ) == ENOENT);
	FAILS_WITH(wait(NULL), ECHILD);
	CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, arguments, environ) == 0 && exit_status_of(child) == 0);
}

static void socket_pairs(void)
{
	static char bytes[4 << 20];
	struct timeval timeout = { 0, 20000 };
	int ends[2];
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
	CHECK(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0);
	FAILS_WITH(read(ends[0], bytes, 1), EAGAIN);
	ssize_t written = write(ends[0], bytes, sizeof bytes);
	CHECK(written > 0 && written < (ssize_t)sizeof bytes);
	FAILS_WITH(write(ends[0], bytes, sizeof bytes), EAGAIN);
}

int main(void)
{
#ifndef NATIVE
	open_device();
#endif
	futexes();
	epoll_sets();
	robust_mutexes();
	closing();
	select_reads_no_more_than_is_open();
	an_ignored_signal_interrupts_no_wait();
	spawning();
	socket_pairs();
	return 0;
}
