/* The files of a simulated host agree with verbs and with the virtual ids. Takes the host's name. */
#include "check.h"
#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

static const char *contents_at(int directory, const char *path)
{
	static char text[8192];
	int fd = openat(directory, path, O_RDONLY);
	CHECK(fd >= 0);
	ssize_t length = read(fd, text, sizeof text - 1);
	CHECK(length >= 0 && close(fd) == 0);
	text[length] = 0;
	return text;
}

static const char *contents(const char *path) { return contents_at(AT_FDCWD, path); }

static const char *listing(const char *path)
{
	static char names[1024];
	DIR *directory = opendir(path);
	CHECK(directory && readdir(directory));
	rewinddir(directory);
	names[0] = 0;
	for (struct dirent *entry; (entry = readdir(directory));)
		strcat(strcat(names, entry->d_name), " ");
	closedir(directory);
	return names;
}

#define SAME(one, other) CHECK(strcmp(one, other) == 0)

static void devices(struct ibv_context *context)
{
	char expected[PATH_MAX], path[PATH_MAX];
	struct stat status;
	SAME(listing("/sys/class/infiniband"), ". .. mlx5_0 ");
	SAME(listing("/sys/class/net/"), ". .. eth0 lo ");
	SAME(listing("/dev/infiniband"), ". .. rdma_cm uverbs0 ");
	SAME(listing("/sys/class/infiniband/mlx5_0/device/net"), ". .. eth0 ");
	CHECK(stat("/dev/infiniband/uverbs0", &status) == 0 && S_ISCHR(status.st_mode));
	CHECK(lstat("/sys/class/net/eth0", &status) == 0 && S_ISLNK(status.st_mode));
	SAME(realpath("/sys/class/net/eth0/device", path), "/sys/devices/pci0000:00/0000:00:04.0");

	int device = open(context->device->ibdev_path, O_RDONLY | O_DIRECTORY);
	CHECK(fstat(device, &status) == 0 && S_ISDIR(status.st_mode));
	CHECK(fstatat(device, "ports/1", &status, 0) == 0 && S_ISDIR(status.st_mode));
	FAILS_WITH(read(device, path, 1), EISDIR);
	union ibv_gid gid;
	CHECK(ibv_query_gid(context, 1, 1, &gid) == 0);
	sprintf(expected, "0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x\n", gid.raw[12],
		gid.raw[13], gid.raw[14], gid.raw[15]);
	SAME(contents_at(device, "ports/1/gids/1"), expected);
	SAME(contents_at(device, "ports/../ports/./1//gid_attrs/ndevs/1"), "eth0\n");

	FAILS_WITH(open("/sys/class/infiniband/mlx5_1", O_RDONLY), ENOENT);
	FAILS_WITH(open("/sys/class/net/eth0/mtu/x", O_RDONLY), ENOTDIR);
	FAILS_WITH(open("/sys/class/net/eth0/mtu", O_WRONLY), EACCES);
	FAILS_WITH(access("/sys/class/net/eth0/mtu", W_OK), EACCES);
	FAILS_WITH(readlink("/sys/class", path, sizeof path), EINVAL);
}

static void paths_cross_between_real_and_simulated(const char *host)
{
	char expected[100];
	sprintf(expected, "%s\n", host);
	SAME(contents("/usr/../etc//hostname"), expected);
	SAME(contents_at(open("/", O_RDONLY), "proc/sys/kernel/hostname"), expected);
	CHECK(chdir("/etc") == 0);
	SAME(contents("hostname"), expected);
	SAME(contents("/sys/class/../../dev/null"), "");
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

static void processes(void)
{
	char path[PATH_MAX] = "", name[16], expected[100];
	CHECK(readlink("/proc/self", path, sizeof path) > 0 && atoi(path) == getpid());
	CHECK(atoi(contents("/proc/self/stat")) == getpid());
	FAILS_WITH(access("/proc/1", F_OK), ENOENT);
	sprintf(path, "/proc/%d/cmdline", getpid());
	CHECK(strstr(contents(path), "host_files"));

	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
	CHECK(pthread_setname_np(thread, "helper") == 0);
	CHECK(pthread_getname_np(thread, name, sizeof name) == 0);
	SAME(name, "helper");
	sprintf(expected, ". .. %d %d ", getpid(), getpid() + 1);
	SAME(listing("/proc/self/task"), expected);
	CHECK(strstr(contents("/proc/self/status"), "Threads:\t2\n"));
}

static void machine(const char *host)
{
	CHECK(sysconf(_SC_NPROCESSORS_ONLN) == 4 && sysconf(_SC_NPROCESSORS_CONF) == 4);
	CHECK(strstr(contents("/proc/cpuinfo"), "cpu MHz\t\t: 1000.000\n"));
	CHECK(strtol(contents("/proc/sys/kernel/random/boot_id"), NULL, 16) == atoi(host + 4));

	char before[32] = "", after[32] = "";
	int uptime = open("/proc/uptime", O_RDONLY);
	CHECK(read(uptime, before, 31) > 0 && sleep(7) == 0);
	CHECK(lseek(uptime, 0, SEEK_SET) == 0 && read(uptime, after, 31) > 0);
	CHECK(atoi(after) - atoi(before) == 7);
	printf("%s", contents("/proc/sys/kernel/random/uuid"));
	printf("%s", contents("/proc/self/status"));
	printf("%s", contents("/proc/stat"));
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	devices(open_device());
	paths_cross_between_real_and_simulated(argv[1]);
	processes();
	machine(argv[1]);
}
