#include "check.h"
#include <setjmp.h>
#include <x86intrin.h>

static volatile siginfo_t last;
static sigjmp_buf recovery;
static int ends[2];

static void remember(int signal, siginfo_t *info, void *context)
{
	(void)context;
	last = *info;
	if (signal == SIGSEGV)
		siglongjmp(recovery, 1);
	if (signal == SIGALRM)
		CHECK(write(ends[1], "x", 1) == 1);
}

static void handle(int signal, int flags)
{
	struct sigaction action = { .sa_sigaction = remember, .sa_flags = SA_SIGINFO | flags }, read_back;
	sigfillset(&action.sa_mask);
	CHECK(sigaction(signal, &action, NULL) == 0 && sigaction(signal, NULL, &read_back) == 0);
	CHECK(read_back.sa_sigaction == remember);
}

int main(void)
{
	char byte;
	int taken;
	sigset_t all, none;
	open_device();
	CHECK(pipe(ends) == 0);

	handle(SIGUSR1, 0);
	CHECK(raise(SIGUSR1) == 0 && last.si_code == SI_TKILL && last.si_pid == getpid());
	CHECK(kill(getpid(), SIGUSR1) == 0 && last.si_code == SI_USER && last.si_errno == 0);
	FAILS_WITH(kill(1, 0), ESRCH);

	handle(SIGALRM, SA_RESTART);
	alarm(1);
	CHECK(read(ends[0], &byte, 1) == 1);
	handle(SIGALRM, 0);
	alarm(1);
	FAILS_WITH(read(ends[0], &byte, 1), EINTR);

	/* The program's own handler sees its faults, and none of those that serve rdtsc. */
	handle(SIGSEGV, 0);
	if (!sigsetjmp(recovery, 1)) {
		CHECK(__rdtsc() > 0);
		*(volatile int *volatile){ (int *)8 } = 1;
	}
	CHECK(last.si_signo == SIGSEGV && last.si_addr == (void *)8);

	sigfillset(&all);
	sigemptyset(&none);
	CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0 && __rdtsc() > 0);
	CHECK(kill(getpid(), SIGUSR2) == 0 && sigwait(&all, &taken) == 0 && taken == SIGUSR2);
	CHECK(raise(SIGUSR1) == 0 && last.si_signo == SIGSEGV);
	FAILS_WITH(ppoll(NULL, 0, NULL, &none), EINTR);
	CHECK(last.si_signo == SIGUSR1);
	alarm(1);
	FAILS_WITH(sigsuspend(&none), EINTR);
	CHECK(last.si_signo == SIGALRM);
	return 0;
}
