/* A host's CPUs, memory and limits are its own, whatever the real machine has. */
#include "check.h"
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/io.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { HUGE_PAGE = 2 << 20 };

static int file_has(const char *path, const char *wanted)
{
	char text[4096] = { 0 };
	CHECK(read(open(path, O_RDONLY), text, sizeof text - 1) > 0);
	return strstr(text, wanted) != NULL;
}

static int pin(int cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(0, sizeof set, &set);
}

static void *inherit_and_move(void *unused)
{
	CHECK(sched_getcpu() == 1 && pin(3) == 0 && sched_getcpu() == 3);
	return unused;
}

static void threads_keep_their_affinity_and_priority(void)
{
	cpu_set_t set;
	pthread_t thread;
	unsigned cpu, attributes[14];
	CHECK(sched_getaffinity(0, sizeof set, &set) == 0 && CPU_COUNT(&set) == 4 && pin(1) == 0);
	FAILS_WITH(pin(900), EINVAL);
	CHECK(pthread_create(&thread, NULL, inherit_and_move, NULL) == 0 && pthread_join(thread, NULL) == 0);
	CHECK(sched_getaffinity(getpid(), sizeof set, &set) == 0 && CPU_COUNT(&set) == 1 && CPU_ISSET(1, &set));
	CHECK(syscall(SYS_getcpu, &cpu, NULL, NULL) == 0 && cpu == 1 && file_has("/proc/self/status", "Cpus_allowed_list:\t1\n"));
	FAILS_WITH(sched_getaffinity(999999, sizeof set, &set), ESRCH);

	CHECK(nice(5) == 5 && sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 9 }) == 0 && sched_getscheduler(0) == SCHED_FIFO);
	FAILS_WITH(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 9 }), EINVAL);
	CHECK(syscall(SYS_sched_getattr, 0, attributes, sizeof attributes, 0) == 0 && attributes[1] == SCHED_FIFO && attributes[5] == 9);
	CHECK(syscall(SYS_ioprio_set, 1, 0, 3 << 13) == 0 && syscall(SYS_ioprio_get, 1, 0) == 3 << 13);
}

static void there_is_one_numa_node(void)
{
	unsigned long first = 1, second = 2, nodes = 0;
	void *pages[] = { mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), (void *)4096 };
	int mode = -1, status[2];
	*(volatile char *)pages[0] = 1;
	CHECK(syscall(SYS_get_mempolicy, NULL, &nodes, 64, NULL, MPOL_F_MEMS_ALLOWED) == 0 && nodes == 1);
	FAILS_WITH(syscall(SYS_set_mempolicy, MPOL_BIND, &second, 64), EINVAL);
	CHECK(syscall(SYS_set_mempolicy, MPOL_BIND, &first, 64) == 0);
	CHECK(syscall(SYS_get_mempolicy, &mode, &nodes, 64, NULL, 0) == 0 && mode == MPOL_BIND && nodes == 1);
	CHECK(syscall(SYS_get_mempolicy, &mode, NULL, 0, pages[0], MPOL_F_NODE | MPOL_F_ADDR) == 0 && mode == 0);
	CHECK(syscall(SYS_mbind, pages[0], 1, MPOL_PREFERRED, &first, 64, 0) == 0);
	FAILS_WITH(syscall(SYS_mbind, pages[0], 1, MPOL_BIND, &second, 64, 0), EINVAL);
	CHECK(syscall(SYS_move_pages, 0, 2, pages, NULL, status, 0) == 0 && status[0] == 0 && status[1] == -EFAULT);
	FAILS_WITH(syscall(SYS_move_pages, 0, 1, pages, (int[]){ 1 }, status, 0), ENODEV);
}

/* The test runs this with no right to lock real memory. */
static void limits_are_the_hosts_own_and_bind(void)
{
	struct rlimit limit;
	CHECK(prlimit(getpid(), RLIMIT_MEMLOCK, NULL, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY);
	CHECK(mlock(calloc(1, 1 << 20), 1 << 20) == 0);
	CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == 4096 && limit.rlim_max == 1 << 20);
	FAILS_WITH(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 2, 1 }), EINVAL);
	pid_t child = fork();
	if (!child) {
		CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 50, 60 }) == 0 && file_has("/proc/self/limits", "50                   60"));
		FAILS_WITH(dup2(0, 55), EBADF);
		FAILS_WITH(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 50, 61 }), EPERM);
		_exit(0);
	}
	CHECK(exit_status_of(child) == 0 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1 << 20, 1 << 20 }) == 0);
}

static void huge_pages_are_aligned_and_can_be_registered(struct ibv_context *device)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB;
	char *pages = mmap(NULL, 1, PROT_READ | PROT_WRITE, flags, -1, 0);
	CHECK(pages != MAP_FAILED && (uintptr_t)pages % HUGE_PAGE == 0 && pages[HUGE_PAGE - 1] == 0);
	CHECK(ibv_reg_mr(ibv_alloc_pd(device), pages, HUGE_PAGE, IBV_ACCESS_LOCAL_WRITE));
	CHECK(mmap(NULL, 1ul << 37, PROT_READ, flags, -1, 0) == MAP_FAILED && errno == ENOMEM);
	CHECK(mmap(NULL, 1, PROT_READ, flags | 30 << MAP_HUGE_SHIFT, -1, 0) == MAP_FAILED && errno == EINVAL);
	CHECK(mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_HUGETLB, memfd_create("plain", 0), 0) == MAP_FAILED && errno == EINVAL);
	int file = memfd_create("pages", MFD_HUGETLB);
	CHECK(ftruncate(file, HUGE_PAGE) == 0 && mmap(NULL, HUGE_PAGE, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED);
	pages = shmat(shmget(IPC_PRIVATE, HUGE_PAGE, SHM_HUGETLB | 0600), NULL, 0);
	CHECK(pages != (void *)-1 && (uintptr_t)pages % HUGE_PAGE == 0 && shmdt(pages) == 0);
	CHECK(file_has("/proc/meminfo", "HugePages_Free:     1022\n") && file_has("/proc/mounts", " /dev/hugepages hugetlbfs "));
	CHECK(file_has("/sys/devices/system/node/node0/hugepages/hugepages-2048kB/free_hugepages", "1022\n"));
}

static void a_file_of_huge_pages_grows_with_its_mapping(void)
{
	int files[] = { open("/dev/hugepages/grown", O_RDWR | O_CREAT, 0600), memfd_create("pages", MFD_HUGETLB) };
	for (int index = 0; index < 2; index++) {
		struct stat status;
		CHECK(fstat(files[index], &status) == 0 && status.st_blksize == HUGE_PAGE);
		FAILS_WITH(ftruncate(files[index], 4096), EINVAL);
		FAILS_WITH(write(files[index], "x", 1), EINVAL);
		char *page = mmap(NULL, HUGE_PAGE, PROT_WRITE, MAP_SHARED | index * MAP_HUGETLB, files[index], 0);
		CHECK(page != MAP_FAILED && lseek(files[index], 0, SEEK_END) == HUGE_PAGE && ++page[HUGE_PAGE - 1] == 1);
		CHECK(munmap(page, HUGE_PAGE) == 0);
	}
}

static void pages_past_the_end_of_a_file_cannot_be_registered(struct ibv_pd *pd)
{
	int file = open("/dev/shm/short", O_RDWR | O_CREAT, 0600);
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	CHECK(ftruncate(file, 100) == 0 && ibv_reg_mr(pd, pages, 4096, 0) && !ibv_reg_mr(pd, pages, 4097, 0) && errno == EFAULT);
	CHECK(posix_fallocate(file, 0, 1ul << 40) == ENOSPC);
}

static void memory_is_that_of_the_simulated_host(struct ibv_pd *pd)
{
	void *volatile most = malloc(63ul << 30), *volatile more = malloc(65ul << 30);
	CHECK(most && !more);
	free(most);
	more = mmap(NULL, 65ul << 30, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(!ibv_reg_mr(pd, more, 65ul << 30, 0) && errno == ENOMEM && munmap(more, 65ul << 30) == 0);
}

static void *pause_for_ever(void *unused) { return pause(), unused; }

static void limits_count_only_the_programs_own_memory(int resource)
{
	pid_t child = fork();
	if (!child) {
		pthread_attr_t small;
		int mib = 0;
		CHECK(setrlimit(resource, &(struct rlimit){ 512 << 20, 512 << 20 }) == 0);
		CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 1 << 16) == 0);
		for (int count = 0; count < 20; count++)
			CHECK(pthread_create(&(pthread_t){0}, &small, pause_for_ever, NULL) == 0);
		while (mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
			mib++;
		_exit(mib < 480 || mib > 530);
	}
	CHECK(exit_status_of(child) == 0);
}

static int policy_at(char *address)
{
	int policy;
	CHECK(syscall(SYS_get_mempolicy, &policy, NULL, 0, address, 2) == 0);
	return policy;
}

static void a_range_keeps_its_policy_while_it_is_mapped(void)
{
	enum { DEFAULT = 0, BIND = 2 };
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	char *pages = mmap(NULL, 4 * 4096, PROT_READ, flags, -1, 0);
	CHECK(syscall(SYS_mbind, pages + 4096, 2 * 4096, BIND, &(long){1}, 2, 0) == 0);
	CHECK(policy_at(pages) == DEFAULT && policy_at(pages + 4096) == BIND && policy_at(pages + 3 * 4096) == DEFAULT);
	CHECK(mmap(pages + 4096, 4096, PROT_READ, flags | MAP_FIXED, -1, 0) != MAP_FAILED);
	CHECK(policy_at(pages + 4096) == DEFAULT && policy_at(pages + 2 * 4096) == BIND);
}

static void a_child_that_has_ended_is_a_zombie(void)
{
	char path[32];
	pid_t child = fork();
	if (!child)
		_exit(0);
	sprintf(path, "/proc/%d/stat", child);
	CHECK(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0 && file_has(path, ") Z "));
	CHECK(exit_status_of(child) == 0 && access(path, F_OK) < 0);
}

static void the_pool_of_huge_pages_shrinks_and_grows(void)
{
	const char *pool = "/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages";
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, file = open("/dev/hugepages/map", O_RDWR | O_CREAT, 0600);
	char *anonymous = mmap(NULL, 10 * HUGE_PAGE, PROT_READ, flags, -1, 0);
	char *segment = shmat(shmget(IPC_PRIVATE, 3 * HUGE_PAGE, SHM_HUGETLB | 0600), NULL, 0);
	char *mapped = mmap(NULL, HUGE_PAGE, PROT_READ, MAP_SHARED, file, 0);
	FAILS_WITH(munmap(anonymous, 3 << 20), EINVAL);
	FAILS_WITH(mprotect(anonymous + 4096, HUGE_PAGE - 4096, PROT_NONE), EINVAL);
	pid_t child = fork();
	if (!child)
		_exit(!file_has(pool, "1010\n"));
	CHECK(exit_status_of(child) == 0 && munmap(anonymous, 4 * HUGE_PAGE) == 0 && file_has(pool, "1014\n"));
	CHECK(munmap(anonymous, 10 * HUGE_PAGE) == 0 && munmap(mapped, HUGE_PAGE) == 0 && shmdt(segment) == 0);
	CHECK(unlink("/dev/hugepages/map") == 0 && close(file) == 0 && file_has(pool, "1024\n"));

	char *more = mmap(NULL, 1030ul * HUGE_PAGE, PROT_READ, flags, -1, 0);
	CHECK(file_has("/proc/meminfo", "Surp:        6\n") && munmap(more, 1030ul * HUGE_PAGE) == 0);
}

static void daemons_find_what_they_ask_for(void)
{
	CHECK(stat("/sys/module/ib_core", &(struct stat){ 0 }) == 0 && file_has("/proc/self/oom_score_adj", "0\n"));
	CHECK(write(open("/proc/self/oom_score_adj", O_WRONLY), "-1000\n", 6) == 6);
	CHECK(setuid(getuid()) == 0 && setresgid(-1, getegid(), -1) == 0);
	if (getuid())
		FAILS_WITH(setuid(0), EPERM);
	FAILS_WITH(iopl(3), EPERM);
	FAILS_WITH(unshare(CLONE_NEWNET), EPERM);
}

int main(void)
{
	the_pool_of_huge_pages_shrinks_and_grows();
	a_file_of_huge_pages_grows_with_its_mapping();
	pages_past_the_end_of_a_file_cannot_be_registered(ibv_alloc_pd(open_device()));
	a_range_keeps_its_policy_while_it_is_mapped();
	memory_is_that_of_the_simulated_host(ibv_alloc_pd(open_device()));
	limits_count_only_the_programs_own_memory(RLIMIT_AS);
	limits_count_only_the_programs_own_memory(RLIMIT_DATA);
	a_child_that_has_ended_is_a_zombie();
	huge_pages_are_aligned_and_can_be_registered(open_device());
	threads_keep_their_affinity_and_priority();
	there_is_one_numa_node();
	limits_are_the_hosts_own_and_bind();
	daemons_find_what_they_ask_for();
	return 0;
}
