/* Two hosts wait for each other at file locks and FIFOs. The second is given an argument. */
#include "check.h"
#include <sys/file.h>
#include <sys/stat.h>

static int lock(int fd, int command, short type)
{
	return fcntl(fd, command, &(struct flock){ .l_type = type });
}

static void on_alarm(int signal) { (void)signal; }

static void first(int fd)
{
	char byte;
	CHECK(mkfifo("there", 0600) == 0 && mkfifo("back", 0600) == 0);
	CHECK(flock(fd, LOCK_EX) == 0 && lock(fd, F_SETLKW, F_RDLCK) == 0);
	int back = open("back", O_RDONLY); /* the reader comes first */
	CHECK(back >= 0 && read(back, &byte, 1) == 1 && byte == 'a');
	CHECK(sleep(2) == 0 && flock(fd, LOCK_UN) == 0);
	CHECK(sleep(2) == 0 && lock(fd, F_SETLK, F_UNLCK) == 0);

	int there = open("there", O_WRONLY); /* the writer comes first */
	CHECK(there >= 0 && !(fcntl(there, F_GETFL) & O_NONBLOCK));
	FAILS_WITH(lock(fd, F_SETLK, F_RDLCK), EAGAIN);
	CHECK(write(there, "b", 1) == 1);
	CHECK(lock(fd, F_OFD_SETLKW, F_WRLCK) == 0); /* once the other has exited */
	CHECK(read(back, &byte, 1) == 0 && unlink("there") == 0 && unlink("back") == 0);
}

static void second(int fd)
{
	struct flock found = { .l_type = F_WRLCK };
	CHECK(fcntl(fd, F_GETLK, &found) == 0 && found.l_type == F_RDLCK && found.l_pid == 1000);
	CHECK(write(open("back", O_WRONLY), "a", 1) == 1);

	int64_t start = now_ms();
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	alarm(1);
	FAILS_WITH(flock(fd, LOCK_SH | LOCK_NB), EWOULDBLOCK);
	FAILS_WITH(flock(fd, LOCK_SH), EINTR);
	CHECK(flock(fd, LOCK_SH) == 0 && (now_ms() - start + 100) / 1000 == 2);
	CHECK(lock(fd, F_SETLKW, F_RDLCK) == 0 && lock(fd, F_SETLKW, F_WRLCK) == 0);
	CHECK((now_ms() - start + 100) / 1000 == 4 && sleep(1) == 0);

	struct pollfd there = { open("there", O_RDONLY), POLLIN, 0 };
	CHECK(poll(&there, 1, -1) == 1 && there.revents == POLLIN && sleep(1) == 0);
}

int main(int argc, char **argv)
{
	(void)argv;
	open_device();
	(argc > 1 ? second : first)(open("locked", O_RDWR | O_CREAT, 0600));
	return 0;
}
