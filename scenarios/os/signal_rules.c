/* Handlers' stacks, bad pointers, timers and children. The same checks pass on the real kernel. */
#include "check.h"
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>

static volatile sig_atomic_t handled;
static char *page;

static void count(int number)
{
	handled += number != 0;
}

static sigset_t only(int number)
{
	sigset_t set;
	sigemptyset(&set), sigaddset(&set, number);
	return set;
}

/* It also makes a call that the guest's runtime serves on the alternate stack. */
static void use_much_stack(int number)
{
	volatile char report[1 << 20];
	sigset_t blocked;
	for (size_t i = sizeof report; i > 0; i -= 4096)
		report[i - 1] = 1;
	CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && mprotect(page, 1, PROT_READ | PROT_WRITE) == 0);
	count(number);
}

static void handlers_get_their_threads_stack(void)
{
	static struct { char below[1 << 16], stack[1 << 16]; } small;
	sigset_t user = only(SIGUSR1), none = only(SIGURG);
	volatile double kept = 1.5;
	page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	signal(SIGUSR1, use_much_stack), signal(SIGSEGV, use_much_stack);
	CHECK(sigprocmask(SIG_BLOCK, &user, NULL) == 0 && raise(SIGUSR1) == 0);
	FAILS_WITH(sigsuspend(&none), EINTR);
	CHECK(sigaltstack(&(stack_t){ small.stack, 0, sizeof small.stack }, NULL) == 0 && mprotect(page, 1, PROT_NONE) == 0);
	double product = kept * 3;
	*(volatile char *)page = 1;
	CHECK(handled == 2 && product == 4.5 && !memchr(small.below, 1, sizeof small.below));
	signal(SIGSEGV, SIG_DFL);
}

static void bad_pointers_give_efault(void)
{
	void *const bad[] = { (void *)0x20, (void *)0x8000000000000000 };
	char *arguments[] = { "true", NULL };
	for (int i = 0; i < 2; i++) {
		FAILS_WITH(syscall(SYS_rt_sigprocmask, ~0, bad[i], NULL, 8), EFAULT);
		FAILS_WITH(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, bad[i], 8), EFAULT);
		FAILS_WITH(syscall(SYS_rt_sigaction, SIGUSR2, bad[i], NULL, 8), EFAULT);
		FAILS_WITH(syscall(SYS_rt_sigaction, SIGUSR2, NULL, bad[i], 8), EFAULT);
		FAILS_WITH(syscall(SYS_rt_sigsuspend, bad[i], 8), EFAULT);
		FAILS_WITH(syscall(SYS_rt_sigpending, bad[i], 8), EFAULT);
		FAILS_WITH(syscall(SYS_rt_sigtimedwait, bad[i], NULL, NULL, 8), EFAULT);
		FAILS_WITH(syscall(SYS_signalfd4, -1, bad[i], 8, 0), EFAULT);
		FAILS_WITH(syscall(SYS_ppoll, NULL, 0, NULL, bad[i], 8), EFAULT);
		FAILS_WITH(syscall(SYS_pselect6, 0, NULL, NULL, NULL, NULL, bad[i]), EFAULT);
		FAILS_WITH(syscall(SYS_execve, "/bin/true", arguments, bad[i]), EFAULT);
		FAILS_WITH(syscall(SYS_execve, "/bin/true", arguments, (void *[]){ bad[i], NULL }), EFAULT);
	}
	FAILS_WITH(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, NULL, 4), EINVAL);
}

static void cpu_time_passes_only_while_a_thread_runs(void)
{
	handled = 0;
	signal(SIGPROF, count);
	clock_t before = clock();
	CHECK(setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 0 }, { 0, 30000 } }, NULL) == 0);
	CHECK(usleep(100000) == 0 && !handled && clock() - before < CLOCKS_PER_SEC / 40);
	while (!handled)
		sched_yield();
	CHECK(clock() - before > CLOCKS_PER_SEC / 100);
}

static void tell(union sigval fd)
{
	CHECK(write(fd.sival_int, "x", 1) == 1);
}

static void timers_repeat_overrun_and_start_threads(void)
{
	struct itimerspec often = { { 0, 1000000 }, { 0, 1000000 } }, left;
	int fd = timerfd_create(CLOCK_MONOTONIC, 0), ends[2];
	sigset_t queued = only(SIGRTMIN);
	siginfo_t info;
	timer_t timer;
	CHECK(sigprocmask(SIG_BLOCK, &queued, NULL) == 0);
	CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN }, &timer) == 0);
	CHECK(timer_settime(timer, 0, &often, NULL) == 0 && timerfd_settime(fd, 0, &often, NULL) == 0 && usleep(10500) == 0);
	CHECK(timerfd_gettime(fd, &left) == 0 && left.it_interval.tv_nsec == 1000000);
#ifndef NATIVE
	CHECK(left.it_value.tv_nsec > 0);
#endif
	CHECK(sigwaitinfo(&queued, &info) == SIGRTMIN && info.si_code == SI_TIMER && timer_getoverrun(timer) >= 8);
	CHECK(timer_delete(timer) == 0 && pipe(ends) == 0);

	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_value = { ends[1] }, .sigev_notify_function = tell };
	CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
	CHECK(timer_settime(timer, 0, &(struct itimerspec){ .it_value = { 0, 1000 } }, NULL) == 0);
	CHECK(read(ends[0], &(char){ 0 }, 1) == 1);
}

static void *await_value(void *unused)
{
	sigset_t user = only(SIGUSR1);
	siginfo_t info;
	CHECK(sigwaitinfo(&user, &info) == SIGUSR1 && info.si_code == SI_QUEUE && info.si_int == 7);
	return unused;
}

static void a_value_reaches_one_thread(void)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, await_value, NULL) == 0);
	CHECK(pthread_sigqueue(thread, SIGUSR1, (union sigval){ 7 }) == 0 && pthread_join(thread, NULL) == 0);
}

static void each_process_reads_its_own_signals(void)
{
	sigset_t child_ended = only(SIGCHLD);
	struct signalfd_siginfo info;
	struct epoll_event event = { .events = EPOLLIN };
	CHECK(sigprocmask(SIG_BLOCK, &child_ended, NULL) == 0);
	int fd = signalfd(-1, &child_ended, 0), set = epoll_create1(0);
	CHECK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0);
	pid_t child = fork();
	if (!child)
		_exit(raise(SIGCHLD) || read(fd, &info, sizeof info) != sizeof info || info.ssi_code != SI_TKILL);
	CHECK(epoll_wait(set, &event, 1, -1) == 1 && read(fd, &info, sizeof info) == sizeof info);
	CHECK(info.ssi_pid == (uint32_t)child && exit_status_of(child) == 0);
}

static void a_semaphore_is_given_back_when_its_holder_ends(void)
{
	int id = semget(IPC_PRIVATE, 2, 0600);
	struct sembuf take = { 0, -1, SEM_UNDO }, tell = { 1, 1, 0 }, hear = { 1, -1, 0 };
	struct semid_ds status;
	CHECK(semctl(id, 0, SETVAL, 1) == 0);
	FAILS_WITH(semtimedop(id, (struct sembuf[]){ take, hear }, 2, &(struct timespec){ 0, 1000 }), EAGAIN);
	CHECK(semctl(id, 0, GETVAL) == 1 && semctl(id, 0, IPC_STAT, &status) == 0 && status.sem_nsems == 2 && !status.sem_otime);
	pid_t child = fork();
	if (!child)
		_exit(semop(id, (struct sembuf[]){ take, tell }, 2) || usleep(1000));
	CHECK(semop(id, &hear, 1) == 0 && semop(id, &take, 1) == 0 && exit_status_of(child) == 0);
	CHECK(semctl(id, 0, IPC_RMID) == 0);
	FAILS_WITH(semop(id, &tell, 1), EINVAL);
}

static void a_worker_dies_with_its_parent_and_falls_to_the_reaper(void)
{
	int ready[2], number = 0, status;
	CHECK(pipe(ready) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	pid_t parent = fork();
	if (!parent) {
		if (fork())
			_exit(read(ready[0], &number, 1) != 1);
		CHECK(prctl(PR_GET_PDEATHSIG, &number) == 0 && number == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
		CHECK(write(ready[1], "x", 1) == 1);
		pause();
	}
	CHECK(exit_status_of(parent) == 0 && wait(&status) > 0 && WTERMSIG(status) == SIGKILL);
}

static void a_limit_on_cpu_time_ends_a_spin(rlim_t hard, int signal)
{
	pid_t child = fork();
	if (!child) {
		CHECK(setrlimit(RLIMIT_CPU, &(struct rlimit){ 1, hard }) == 0);
		for (;;)
			now_ms();
	}
	CHECK(exit_status_of(child) == -signal);
}

static void signals_of_traps_can_be_blocked(int number)
{
	sigset_t set = only(number), now;
	signal(number, count), handled = 0;
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && raise(number) == 0 && usleep(10) == 0 && !handled);
	CHECK(sigprocmask(SIG_BLOCK, NULL, &now) == 0 && sigismember(&now, number));
	CHECK(sigpending(&now) == 0 && sigismember(&now, number));
	CHECK(sigprocmask(SIG_UNBLOCK, &set, NULL) == 0 && handled == 1);
	CHECK(sigprocmask(SIG_BLOCK, &set, &now) == 0 && !sigismember(&now, number));
	if (!fork())
		_exit(usleep(20000) || kill(getppid(), number));
	FAILS_WITH(sigsuspend(&now), EINTR);
	CHECK(handled == 2 && wait(NULL) > 0 && raise(number) == 0 && signal(number, SIG_IGN) == count);
	CHECK(sigprocmask(SIG_UNBLOCK, &set, NULL) == 0 && handled == 2);
	signal(number, SIG_DFL);
}

static void block_all(int number)
{
	sigset_t all;
	CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
	count(number);
}

static void block_itself(int number)
{
	sigset_t set = only(number);
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
	count(number);
}

static void a_mask_ends_with_the_handler_that_set_it(void)
{
	signal(SIGUSR2, block_all), signal(SIGTRAP, count), handled = 0;
	CHECK(raise(SIGUSR2) == 0);
	__asm__ volatile("int3");
	signal(SIGTRAP, block_itself);
	__asm__ volatile("int3; int3");
	CHECK(handled == 4);
}

/* Its loop is long enough to be stepped through, and its frames lie where a step's signal saves registers. */
static __attribute__((noinline)) double scale(double value)
{
	volatile long frame[512];
	for (int i = 0; i < 512; i += 8)
		frame[i] = -1;
	return value + frame[8];
}

static void compute(int number)
{
	double sum = 0;
	for (int i = 0; i < 20000; i++)
		sum = scale(sum) + 2;
	count(sum == 20000 ? number : 0);
}

static void a_handler_computes_on_the_alternate_stack(void)
{
	static char stack[1 << 20];
	struct sigaction action = { .sa_handler = compute, .sa_flags = SA_ONSTACK };
	CHECK(sigaltstack(&(stack_t){ stack, 0, sizeof stack }, NULL) == 0 && sigaction(SIGUSR2, &action, NULL) == 0);
	handled = 0;
	CHECK(raise(SIGUSR2) == 0 && handled == 1);
}

int main(void)
{
#ifndef NATIVE
	open_device();
#endif
	handlers_get_their_threads_stack();
	bad_pointers_give_efault();
	cpu_time_passes_only_while_a_thread_runs();
	timers_repeat_overrun_and_start_threads();
	a_value_reaches_one_thread();
	each_process_reads_its_own_signals();
	a_semaphore_is_given_back_when_its_holder_ends();
	a_worker_dies_with_its_parent_and_falls_to_the_reaper();
	signals_of_traps_can_be_blocked(SIGSEGV), signals_of_traps_can_be_blocked(SIGSYS), signals_of_traps_can_be_blocked(SIGTRAP);
	a_mask_ends_with_the_handler_that_set_it();
	a_handler_computes_on_the_alternate_stack();
	a_limit_on_cpu_time_ends_a_spin(2, SIGXCPU);
	a_limit_on_cpu_time_ends_a_spin(1, SIGKILL);
	return 0;
}
