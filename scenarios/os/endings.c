/* Ends, or fails to end, in the way that its argument names. */
#include "check.h"
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *take_lock(void *unused)
{
	pthread_mutex_lock(&lock);
	return unused;
}

static int local_socket(struct sockaddr_in *address, const char *port)
{
	*address = (struct sockaddr_in){ AF_INET, htons(atoi(port)), { htonl(INADDR_LOOPBACK) }, { 0 } };
	return socket(AF_INET, SOCK_STREAM, 0);
}

int main(int argc, char **argv)
{
	struct ibv_cq *cq = ibv_create_cq(open_device(), 4, NULL, NULL, 0);
	struct sockaddr_in address;
	struct ibv_wc completion;
	pthread_t thread;
	CHECK(argc > 1 && cq);
	printf("about to %s\n", argv[1]);
#define MODE(name) if (strcmp(argv[1], name) == 0)
	MODE("exit") return 7;
	MODE("abort") abort();
	MODE("fault") *(volatile int *volatile){ (int *)16 } = 1;
	MODE("trace") syscall(SYS_ptrace, 0, 0, 0, 0);
	MODE("i386") __asm__ volatile("int $0x80" : "+a"((int){ 20 })); /* getpid */
	MODE("x32") syscall(SYS_getpid | 1 << 30);
	MODE("filter") syscall(SYS_seccomp, 0, 0, NULL);
	MODE("dispatch") syscall(SYS_prctl, 59, 0, 0, 0, 0);
	MODE("set-gs") syscall(SYS_arch_prctl, 0x1001, &lock);
	MODE("write-gs") __asm__ volatile("wrgsbase %0" : : "r"(&lock));
	MODE("need-ring") CHECK(syscall(SYS_io_uring_setup, 4, (char[120]){ 0 }) >= 0);
	MODE("need-unshare") CHECK(unshare(CLONE_FS) == 0);
	MODE("try-ring") CHECK(syscall(SYS_io_uring_setup, 4, (char[120]){ 0 }) >= 0 || usleep(1) != 0);
	MODE("fifo") CHECK(mkfifo("fifo", 0600) == 0 && open("fifo", O_RDONLY) < 0);
	MODE("lock") CHECK(flock(creat("file", 0600), LOCK_EX) == 0 && flock(creat("file", 0600), LOCK_EX) != 0);
	MODE("deadlock") {
		pthread_mutex_lock(&lock);
		pthread_create(&thread, NULL, take_lock, NULL);
		pthread_join(thread, NULL);
	}
	MODE("accept") {
		int fd = local_socket(&address, "7471");
		CHECK(bind(fd, (void *)&address, sizeof address) == 0 && listen(fd, 1) == 0);
		accept(fd, NULL, NULL);
	}
	MODE("ignore-timer") {
		signal(SIGALRM, SIG_IGN);
		setitimer(ITIMER_REAL, &(struct itimerval){ { 1, 0 }, { 1, 0 } }, NULL);
		pause();
	}
	MODE("poll") while (ibv_poll_cq(cq, 1, &completion) == 0) continue;
	MODE("doze") while (ibv_poll_cq(cq, 1, &completion) == 0) usleep(1000);
	MODE("poll-briefly") for (int i = 0; i < 1000000; i++) CHECK(ibv_poll_cq(cq, 1, &completion) == 0);
	MODE("poll-for-an-hour") for (time_t end = time(NULL) + 3600; time(NULL) < end;) ibv_poll_cq(cq, 1, &completion);
	MODE("connect") {
		int fd = local_socket(&address, argv[2]);
		FAILS_WITH(connect(fd, (void *)&address, sizeof address), ECONNREFUSED);
	}
	MODE("sleep") sleep(5);
	MODE("start-at") CHECK(now_ms() / 1000 - 1000 /* the uptime at the start */ == atoi(argv[2]));
	return 0;
}
