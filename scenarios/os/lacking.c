/*
 * Relies on a detail of Linux that is hard to simulate, and then fails.
 *
 * Usage: lacking statm|status|rusage|vfork|"blocked fault" "at once"|later
 */
#include "check.h"
#include <sys/resource.h>

static void leave(int number)
{
	_exit(number != SIGSEGV);
}

int main(int argc, char **argv)
{
	CHECK(argc == 3 && open_device());
	if (!strcmp(argv[1], "rusage")) {
		CHECK(getrusage(RUSAGE_SELF, &(struct rusage){0}) == 0);
	} else if (!strcmp(argv[1], "vfork")) {
		pid_t child = vfork();
		if (!child)
			_exit(127);
		CHECK(exit_status_of(child) == 127);
	} else if (!strcmp(argv[1], "blocked fault")) {
		sigset_t all;
		CHECK(signal(SIGSEGV, leave) != SIG_ERR && sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
		*(volatile char *)(intptr_t)argc = 1;
	} else {
		char text[4096];
		FILE *file = chdir("/proc/self") ? NULL : fopen(argv[1], "r");
		CHECK(file && fread(text, 1, sizeof text, file) > 0 && fclose(file) == 0);
	}
	if (!strcmp(argv[2], "later"))
		usleep(1000);
	return 1;
}
