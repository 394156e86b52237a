/*
 * What a process holds at its first send, where a snapshot is taken. Usage: snapshot CASE.
 *
 * Each case checks after the send what it had set up before, and then spoils it. So it fails if a
 * run sees what another has left.
 */
#include "check.h"
#undef CHECK
#include "connect.h"
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

enum { PAGE = 4096, THREADS = 6 };

static void first_send(void)
{
	static char bytes[64];
	struct connection c = create_connection(register_memory(open_nic(0), bytes, sizeof bytes), 4, 4);
	c.peer = c.self;
	make_ready(&c, smaller_active_mtu(&c));
	post_recv(&c, 0, bytes + 32, 8);
	post_send(&c, IBV_WR_SEND, 0, bytes, 8, 0);
	wait_for_completion(&c);
	wait_for_completion(&c);
}

static void put(int fd, const char *text) { CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text)); }

static void expect(int fd, const char *text)
{
	char got[64] = "";
	CHECK(read(fd, got, sizeof got - 1) == (ssize_t)strlen(text) && strcmp(got, text) == 0);
}

static __thread long own;
static pthread_barrier_t barrier;
static int wake[2];
static volatile int is_over;

static void *wait_in_a_way_of_its_own(void *argument)
{
	long number = own = (long)argument;
	volatile double half = number / 2.0;
	sigset_t mask;
	sigemptyset(&mask), sigaddset(&mask, SIGRTMIN + number);
	CHECK(pthread_sigmask(SIG_SETMASK, &mask, NULL) == 0);
	char name[16] = { 'a' + number };
	CHECK(pthread_setname_np(pthread_self(), name) == 0);
	if (number == 0)
		expect(wake[0], "go");
	while (number == 1 && !is_over)
		continue;
	while (number == 2 && !is_over)
		usleep(100);
	pthread_barrier_wait(&barrier);
	CHECK(pthread_sigmask(SIG_SETMASK, NULL, &mask) == 0 && sigismember(&mask, SIGRTMIN + number));
	CHECK(pthread_getname_np(pthread_self(), name, sizeof name) == 0 && name[0] == 'a' + number && !name[1]);
	CHECK(own == number && half * 2 == number);
	return argument;
}

static void threads(void)
{
	pthread_t all[THREADS];
	CHECK(pipe(wake) == 0 && pthread_barrier_init(&barrier, NULL, THREADS + 1) == 0);
	for (long i = 0; i < THREADS; i++)
		CHECK(pthread_create(&all[i], NULL, wait_in_a_way_of_its_own, (void *)i) == 0);
	usleep(1000);
	first_send();
	is_over = 1, put(wake[1], "go");
	pthread_barrier_wait(&barrier);
	for (long i = 0; i < THREADS; i++) {
		void *result;
		CHECK(pthread_join(all[i], &result) == 0 && result == (void *)i);
	}
}

static void channels(void)
{
	int full[2], ended[2], stream[2], packets[2], half[2], timer = timerfd_create(CLOCK_MONOTONIC, 0);
	int counter = eventfd(5, EFD_NONBLOCK), semaphore = eventfd(1, EFD_SEMAPHORE | EFD_CLOEXEC);
	CHECK(pipe2(full, O_NONBLOCK) == 0 && pipe(ended) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, stream) == 0);
	CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, packets) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, half) == 0);
	put(full[1], "held"), put(ended[1], "last"), close(ended[1]);
	put(stream[0], "there"), put(stream[1], "back"), put(packets[0], "one"), put(packets[0], "two");
	put(half[0], "bye"), shutdown(half[0], SHUT_WR);
	CHECK(timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_sec = 1 }, NULL) == 0);
	int copy = dup(full[0]);
	first_send();
	eventfd_t count;
	expect(copy, "held");
	FAILS_WITH(read(full[0], &count, 1), EAGAIN);
	close(full[1]), expect(full[0], "");
	expect(ended[0], "last"), expect(ended[0], "");
	expect(stream[1], "there"), expect(stream[0], "back"), expect(packets[1], "one"), expect(packets[1], "two");
	expect(half[1], "bye"), expect(half[1], ""), put(half[1], "so long"), expect(half[0], "so long");
	CHECK(eventfd_read(counter, &count) == 0 && count == 5 && eventfd_write(counter, 9) == 0);
	CHECK(eventfd_write(semaphore, 2) == 0 && eventfd_read(semaphore, &count) == 0 && count == 1);
	CHECK(fcntl(semaphore, F_GETFD) == FD_CLOEXEC && fcntl(counter, F_GETFD) == 0);
	CHECK(read(timer, &count, sizeof count) == sizeof count && count == 1);
}

static void watch(int set, int fd, unsigned events)
{
	CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events, { .fd = fd } }) == 0);
}

/* The list ends with -1. */
static void expect_events(int set, const int *fds)
{
	struct epoll_event events[8];
	int count = epoll_wait(set, events, 8, 0);
	for (int i = 0; i < count; i++)
		CHECK(events[i].data.fd == fds[i]);
	CHECK(fds[count] == -1);
}

static void sets(void)
{
	int set = epoll_create1(0), outer = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
	int reported = eventfd(1, 0), fired = eventfd(1, 0), second = eventfd(0, 0), first = eventfd(0, 0);
	watch(set, reported, EPOLLIN | EPOLLET), watch(set, fired, EPOLLIN | EPOLLONESHOT);
	watch(set, second, EPOLLIN | EPOLLET), watch(set, first, EPOLLIN), watch(set, timer, EPOLLIN);
	expect_events(set, (int[]){ reported, fired, -1 });
	eventfd_write(first, 1), eventfd_write(second, 1);
	watch(outer, set, EPOLLIN);
	first_send();
	expect_events(outer, (int[]){ set, -1 });
	expect_events(set, (int[]){ first, second, -1 });
	CHECK(epoll_ctl(set, EPOLL_CTL_DEL, first, NULL) == 0);
	CHECK(timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1000 }, NULL) == 0);
	usleep(10000);
	expect_events(set, (int[]){ timer, -1 });
	close(timer), eventfd_write(reported, 1);
	expect_events(set, (int[]){ reported, -1 });
}

static void files(void)
{
	int log = open("log", O_RDWR | O_CREAT, 0600), copy = dup(log), closed = creat("/tmp/closed", 0600);
	int nameless = open("/dev/shm/gone", O_RDWR | O_CREAT, 0600);
	put(log, "before"), put(closed, "kept"), close(closed), put(nameless, "unlinked"), unlink("/dev/shm/gone");
	int reserved = memfd_create("reserved", 0), program = creat("true", 0700);
	CHECK(posix_fallocate(reserved, 0, PAGE) == 0 && system("cat /bin/true >true") == 0);
	CHECK(fcntl(STDOUT_FILENO, F_GETFL) == O_WRONLY && fcntl(STDOUT_FILENO, F_SETFL, O_APPEND) == 0);
	CHECK(lseek(log, 2, SEEK_SET) == 2 && lseek(nameless, 0, SEEK_SET) == 0);
	first_send();
	expect(copy, "fore"), expect(log, ""), expect(nameless, "unlinked");
	expect(open("/tmp/closed", O_RDONLY), "kept");
	CHECK(open("new", O_RDWR | O_CREAT | O_EXCL, 0600) >= 0 && truncate("/tmp/closed", 1) == 0);
	put(log, " and after"), put(nameless, "!");

	char byte;
	CHECK(pread(reserved, &byte, 1, 0) == 1 && byte == 0 && pwrite(reserved, "x", 1, 0) == 1);
	CHECK(fcntl(STDOUT_FILENO, F_GETFL) == (O_WRONLY | O_APPEND) && fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) == 0);
	CHECK(close(program) == 0 && system("./true") == 0);
}

static void locks(void)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = 10, .l_len = 5 };
	int whole = creat("whole", 0600), part = creat("part", 0600);
	CHECK(flock(whole, LOCK_EX) == 0 && fcntl(part, F_SETLK, &range) == 0);
	first_send();
	int other = open("whole", O_RDONLY);
	FAILS_WITH(flock(other, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	CHECK(close(whole) == 0 && flock(other, LOCK_SH | LOCK_NB) == 0);
	pid_t parent = getpid(), child = fork();
	if (child == 0) {
		range = (struct flock){ .l_type = F_RDLCK };
		_exit(fcntl(part, F_GETLK, &range) != 0 || range.l_pid != parent || range.l_start != 10 || range.l_len != 5);
	}
	CHECK(exit_status_of(child) == 0);
}

static char *map(int flags, int fd) { return mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, flags, fd, 0); }

static void memory(void)
{
	int file = memfd_create("shared", 0), go[2];
	CHECK(ftruncate(file, 2 * PAGE) == 0 && pipe(go) == 0);
	char *shared[] = { map(MAP_SHARED | MAP_ANONYMOUS, -1), map(MAP_SHARED, file), shmat(shmget(IPC_PRIVATE, 2 * PAGE, 0600), NULL, 0) };
	char *unforked = map(MAP_PRIVATE | MAP_ANONYMOUS, -1), *wiped = map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
	CHECK(madvise(unforked, PAGE, MADV_DONTFORK) == 0 && madvise(wiped, PAGE, MADV_WIPEONFORK) == 0);
	*unforked = *wiped = *shared[0] = *shared[1] = *shared[2] = 1;
	pid_t child = fork();
	if (child == 0) {
		expect(go[0], "go");
		for (int i = 0; i < 3; i++)
			shared[i][0]++, shared[i][PAGE]++;
		_exit(7);
	}
	usleep(1000);
	first_send();
	put(go[1], "go");
	CHECK(exit_status_of(child) == 7 && *unforked == 1 && *wiped == 1);
	for (int i = 0; i < 3; i++)
		CHECK(shared[i][0] == 2 && shared[i][PAGE] == 1);
	if ((child = fork()) == 0)
		_exit(*wiped || msync(unforked, PAGE, MS_ASYNC) == 0);
	CHECK(exit_status_of(child) == 0);
}

/* What it prints is part of the trace. */
static void introspection(void)
{
	int pair[2], lines = 0;
	struct ucred maker;
	struct stat status;
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && fstat(pair[0], &status) == 0);
	ino_t inode = status.st_ino;
	*map(MAP_PRIVATE | MAP_ANONYMOUS, -1) = 1;
	first_send();
	for (int i = 0; i < 64; i++)
		*map(MAP_PRIVATE | MAP_ANONYMOUS, -1) = *(volatile char *)malloc(64 << 10) = 1;
	CHECK(getsockopt(pair[0], SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){ sizeof maker }) == 0 && maker.pid == getpid());
	CHECK(fstat(pair[0], &status) == 0 && status.st_ino == inode);
	FILE *maps = fopen("/proc/self/maps", "r");
	for (int c; (c = getc(maps)) != EOF;)
		lines += c == '\n';
	printf("%d mappings\n", lines);
}

/* Truncation takes private pages from every process, and so from the snapshot's. */
static void truncation(void)
{
	int file = open("edited", O_RDWR | O_CREAT, 0600);
	put(file, "old");
	char *draft = map(MAP_PRIVATE, file);
	*draft = 'c';
	first_send();
	CHECK(*draft == 'c' && ftruncate(file, 0) == 0);
}

static void fifo(void)
{
	CHECK(mkfifo("fifo", 0600) == 0);
	int both = open("fifo", O_RDWR);
	put(both, "held");
	first_send();
	expect(both, "held");
}

/* Each seed fails in words of its own, and leaves them in a file. */
static void entropy(void)
{
	int log = creat("log", 0600);
	unsigned early, late;
	CHECK(getentropy(&early, sizeof early) == 0);
	first_send();
	CHECK(getentropy(&late, sizeof late) == 0 && late != early);
	dprintf(log, "%08x\n", late);
	FAIL("%08x", late);
}

int main(int argc, char **argv)
{
#define CASE(name) if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0;
	CASE(threads) CASE(channels) CASE(sets) CASE(files) CASE(locks) CASE(memory) CASE(introspection) CASE(truncation) CASE(fifo) CASE(entropy)
	FAIL("no such case");
}
