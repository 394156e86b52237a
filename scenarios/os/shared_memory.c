/* A host's processes share memory by key, name and pid. Other hosts and other runs do not. */
#include "check.h"
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/uio.h>

static void by_key(void)
{
	const key_t key = 0x5244;
	struct shmid_ds status;
	FAILS_WITH(shmget(key, 5000, 0600), ENOENT);
	int id = shmget(key, 5000, IPC_CREAT | IPC_EXCL | 0600);
	CHECK(id >= 0);
	FAILS_WITH(shmget(key, 5000, IPC_CREAT | IPC_EXCL | 0600), EEXIST);
	FAILS_WITH(shmget(key, 9000, 0600), EINVAL);
	char *bytes = shmat(id, NULL, 0);
	CHECK(bytes != (void *)-1 && bytes[4999] == 0);
	int next = socket(AF_INET, SOCK_STREAM, 0); /* it gets the number that attaching has used */
	CHECK(listen(next, 1) == 0 && close(next) == 0);
	printf("segment %d at %p\n", id, bytes);
	pid_t child = fork();
	if (!child) {
		char *again = shmat(shmget(key, 0, 0), NULL, 0);
		again[4999] = 7;
		CHECK(shmctl(id, IPC_STAT, &status) == 0 && status.shm_nattch == 3);
		exit(shmdt(again));
	}
	CHECK(exit_status_of(child) == 0 && bytes[4999] == 7);
	CHECK(shmctl(id, IPC_RMID, NULL) == 0);
	FAILS_WITH(shmget(key, 5000, 0600), ENOENT);
	CHECK(shmctl(id, IPC_STAT, &status) == 0);
	CHECK(status.shm_segsz == 5000 && status.shm_nattch == 1 && status.shm_cpid == getpid());
	FAILS_WITH(shmdt(bytes + 4096), EINVAL);
	CHECK(shmdt(bytes) == 0);
	FAILS_WITH(shmctl(id, IPC_STAT, &status), EINVAL);
	/* Left behind for the next host and the next run not to find. */
	CHECK(shmget(key, 5000, IPC_CREAT | IPC_EXCL | 0600) >= 0);
}

static void by_name(void)
{
	struct stat status;
	FAILS_WITH(shm_open("/ring", O_RDWR, 0), ENOENT);
	int fd = shm_open("/ring", O_RDWR | O_CREAT | O_EXCL, 0600);
	CHECK(fd >= 0 && ftruncate(fd, 4096) == 0);
	FAILS_WITH(shm_open("/ring", O_RDWR | O_CREAT | O_EXCL, 0600), EEXIST);
	CHECK(stat("/dev/shm/ring", &status) == 0 && status.st_size == 4096);
	char *bytes = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
	sem_t *written = sem_open("/written", O_CREAT | O_EXCL, 0600, 0);
	CHECK(written != SEM_FAILED);
	pid_t child = fork();
	if (!child) {
		CHECK(write(shm_open("/ring", O_RDWR, 0), "x", 1) == 1);
		exit(sem_post(sem_open("/written", 0)));
	}
	CHECK(sem_wait(written) == 0 && bytes[0] == 'x' && exit_status_of(child) == 0);
	CHECK(rename("/dev/shm/ring", "/dev/shm/moved") == 0 && shm_unlink("/moved") == 0);
	FAILS_WITH(shm_unlink("/ring"), ENOENT);
}

static void by_pid(void)
{
	static int word = 1;
	pid_t child = fork();
	if (!child) {
		int seen = 0, next = 2;
		struct iovec here = { &seen, sizeof seen }, there = { &word, sizeof word };
		CHECK(process_vm_readv(getppid(), &here, 1, &there, 1, 0) == 4 && seen == 1);
		here.iov_base = &next;
		CHECK(process_vm_writev(getppid(), &here, 1, &there, 1, 0) == 4);
		FAILS_WITH(process_vm_readv(getpid() + 1000, &here, 1, &there, 1, 0), ESRCH);
		exit(0);
	}
	CHECK(exit_status_of(child) == 0 && *(volatile int *)&word == 2);
}

int main(void)
{
	CHECK(open_device());
	by_key();
	by_name();
	by_pid();
}
