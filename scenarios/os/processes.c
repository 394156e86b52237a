#include "check.h"
#include <semaphore.h>
#include <sys/mman.h>

enum { LARGE = 300000 };

int main(int argc, char **argv)
{
	static char bytes[LARGE];
	pid_t parent = getpid(), child;
	int ends[2];
	open_device();
	if (argc > 1)
		return getenv("PATH") ? 1 : atoi(argv[1]);

	/* More than a pipe holds, in one write. */
	CHECK(pipe(ends) == 0);
	if ((child = fork()) == 0) {
		CHECK(getppid() == parent && write(ends[1], bytes, LARGE) == LARGE);
		_exit(getpid() - parent);
	}
	close(ends[1]);
	size_t total = 0;
	for (ssize_t count; (count = read(ends[0], bytes, LARGE)) > 0;)
		total += count;
	CHECK(total == LARGE && exit_status_of(child) == child - parent);
	FAILS_WITH(wait(NULL), ECHILD);

	sem_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_init(shared, 1, 0);
	if ((child = fork()) == 0) {
		usleep(1000);
		sem_post(shared);
		for (;;)
			pause();
	}
	CHECK(sem_wait(shared) == 0 && waitpid(child, NULL, WNOHANG) == 0);
	CHECK(kill(child, SIGTERM) == 0 && exit_status_of(child) == -SIGTERM);

	/* The next program is simulated too, with no environment and no descriptors. */
	if ((child = vfork()) == 0) {
		closefrom(3);
		execve("/no/such/program", argv, NULL);
		execve(argv[0], (char *[]){ argv[0], "42", NULL }, NULL);
		_exit(1);
	}
	CHECK(exit_status_of(child) == 42);

	int64_t start = now_ms();
	char line[16];
	FILE *shell = popen("sleep 60; echo one two | cut -d ' ' -f 2", "r");
	CHECK(shell && fgets(line, sizeof line, shell) && strcmp(line, "two\n") == 0);
	CHECK(pclose(shell) == 0 && now_ms() - start >= 60000);
	return 0;
}
