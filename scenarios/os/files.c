/* Calls on files give what Linux gives. It starts in a directory with `old` ("real\n"), `folder/inner`
 * and `large` (3 MiB of 'r'), and changes them all. With -DNATIVE it runs on the real kernel. */
#include "check.h"
#include <dirent.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SAME(one, other) CHECK(strcmp(one, other) == 0)
#define MIB (1 << 20)

static const char *contents(const char *path)
{
	static char text[256];
	int fd = open(path, O_RDONLY);
	ssize_t length = read(fd, text, sizeof text - 1);
	CHECK(length >= 0 && close(fd) == 0);
	text[length] = 0;
	return text;
}

static void put(const char *path, int flags, const char *text)
{
	int fd = open(path, O_WRONLY | flags, 0666);
	CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text) && close(fd) == 0);
}

static struct stat status(const char *path)
{
	struct stat found;
	CHECK(lstat(path, &found) == 0);
	return found;
}

static void an_early_reader_sees_later_writes(void)
{
	char text[16] = "", path[32];
	int reader = open("old", O_RDONLY | O_CLOEXEC), other = open("old", O_RDONLY);
	ino_t number = status("old").st_ino;
	CHECK(read(reader, text, 2) == 2);
	sprintf(path, "/proc/self/fd/%d", reader);
	put(path, O_APPEND, "more");
	CHECK(read(reader, text, 15) == 7 && fcntl(reader, F_GETFD) == FD_CLOEXEC);
	SAME(text, "al\nmore");
	CHECK(status("old").st_ino == number && labs(time(NULL) - status("old").st_mtime) < 60);
	CHECK(flock(other, LOCK_EX) == 0);
	FAILS_WITH(flock(open("old", O_RDWR), LOCK_EX | LOCK_NB), EWOULDBLOCK);
	FAILS_WITH(write(reader, "x", 1), EBADF);
	FAILS_WITH(ftruncate(reader, 0), EINVAL);
}

static void attributes_change(void)
{
	int fd = open("folder/inner", O_RDONLY);
	CHECK(fchmod(fd, 0604) == 0 && futimens(fd, (struct timespec[]){ { 5, 6 }, { 7, 8 } }) == 0);
	struct stat inner = status("folder/inner");
	CHECK(inner.st_mode == (S_IFREG | 0604) && inner.st_mtime == 7 && inner.st_atim.tv_nsec == 6);
	CHECK(truncate("folder/inner", 2) == 0 && chown("folder/inner", getuid(), -1) == 0);
	umask(027);
	put("new", O_CREAT | O_EXCL, "new");
	CHECK(status("new").st_mode == (S_IFREG | 0640) && umask(022) == 027);
	FAILS_WITH(access("new", X_OK), EACCES);
}

static void names_move(void)
{
	char path[PATH_MAX];
	int folder = open("folder", O_PATH);
	FAILS_WITH(rmdir("folder"), ENOTEMPTY);
	FAILS_WITH(unlink("folder"), EISDIR);
	FAILS_WITH(rename("new", "folder"), EISDIR);
	FAILS_WITH(rename("folder", "folder/below"), EINVAL);
	FAILS_WITH(open("new/", O_RDONLY), ENOTDIR);
	CHECK(chdir("folder") == 0 && rename("../folder", "../moved/") == 0);
	SAME(strrchr(getcwd(path, sizeof path), '/'), "/moved");
	SAME(contents("/proc/self/cwd/inner"), "in");
	CHECK(chdir("..") == 0 && linkat(folder, "inner", AT_FDCWD, "alias", 0) == 0);
	CHECK(status("alias").st_nlink == 2 && symlink("moved/../made", "dangling") == 0);
	FAILS_WITH(open("dangling", O_CREAT | O_EXCL, 0600), EEXIST);
	FAILS_WITH(open("dangling", O_RDONLY | O_NOFOLLOW), ELOOP);
	put("dangling", O_CREAT, "through");
	CHECK(renameat2(AT_FDCWD, "made", folder, "inner", RENAME_EXCHANGE) == 0);
	SAME(contents("moved/inner"), "through");
	CHECK(symlink("loop", "loop") == 0);
	FAILS_WITH(open("loop", O_RDONLY), ELOOP);
}

static void nameless_files_live_on(void)
{
	char path[32];
	int fd = open("new", O_RDWR);
	struct stat found;
	CHECK(unlink("new") == 0 && unlink("loop") == 0 && pwrite(fd, "er", 2, 3) == 2);
	CHECK(fstat(fd, &found) == 0 && found.st_nlink == 0 && found.st_size == 5);
	fd = open("/dev/shm", O_TMPFILE | O_WRONLY, 0600);
	sprintf(path, "/dev/fd/%d", fd);
	CHECK(write(fd, "kept", 4) == 4 && unlink("alias") == 0);
	SAME(contents(path), "kept");
	FAILS_WITH(linkat(AT_FDCWD, path, AT_FDCWD, "old", AT_SYMLINK_FOLLOW), EEXIST);
}

static void a_directory_is_emptied_while_it_is_read(void)
{
	char name[16];
	int count = 0;
	CHECK(mkdir("many", 0700) == 0 && chdir("many") == 0);
	for (int i = 0; i < 300; i++) {
		char path[256];
		sprintf(path, "%0200d", i);
		CHECK(mknod(path, S_IFIFO | 0600, 0) == 0);
	}
	DIR *directory = opendir(".");
	for (struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.' && unlink(entry->d_name) == 0;
	CHECK(count == 300 && rmdir("../many") == 0 && !getcwd(name, sizeof name));
	FAILS_WITH(creat("late", 0600), ENOENT);
	CHECK(chdir("..") == 0);
}

static void a_large_file_keeps_its_bytes(void)
{
	char bytes[3];
	int fd = open("large", O_RDWR), copy = open("copy", O_CREAT | O_RDWR, 0600);
	CHECK(pwrite(fd, "w", 1, MIB) == 1 && pread(fd, bytes, 3, MIB - 1) == 3);
	CHECK(memcmp(bytes, "rwr", 3) == 0);
	char *mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(mapped[0] == 'r');
	mapped = mremap(mapped, 4096, MIB / 2, MREMAP_MAYMOVE);
	CHECK(mapped[MIB / 2 - 1]++ == 'r' && pread(fd, bytes, 1, MIB / 2 - 1) == 1 && bytes[0] == 's');
	CHECK(sendfile(copy, fd, &(off_t){ 2 * MIB }, 2) == 2);
	SAME(contents("copy"), "rr");
	CHECK(ftruncate(fd, 5 * MIB / 2 + 1) == 0 && ftruncate(fd, 3 * MIB) == 0);
	CHECK(pread(fd, bytes, 2, 5 * MIB / 2) == 2 && bytes[0] == 'r' && bytes[1] == 0);
	CHECK(lseek(fd, 3 * MIB / 2, SEEK_DATA) == 3 * MIB / 2);
}

static void a_socket_has_a_file(void)
{
	struct sockaddr_un made = { AF_UNIX, "moved/socket" }, used = { AF_UNIX, "renamed" };
	int one = socket(AF_UNIX, SOCK_STREAM, 0), two = socket(AF_UNIX, SOCK_STREAM, 0);
	int client = socket(AF_UNIX, SOCK_STREAM, 0), late = socket(AF_UNIX, SOCK_STREAM, 0);
	FAILS_WITH(connect(client, (void *)&made, sizeof made), ENOENT);
	CHECK(bind(one, (void *)&made, sizeof made) == 0 && listen(one, 1) == 0);
	FAILS_WITH(bind(two, (void *)&made, sizeof made), EADDRINUSE);
	CHECK(chmod(made.sun_path, 0600) == 0 && status(made.sun_path).st_mode == (S_IFSOCK | 0600));
	CHECK(rename(made.sun_path, used.sun_path) == 0 && bind(two, (void *)&made, sizeof made) == 0);
	CHECK(connect(client, (void *)&used, sizeof used) == 0 && accept(one, NULL, NULL) >= 0);
	CHECK(close(one) == 0);
	FAILS_WITH(connect(late, (void *)&used, sizeof used), ECONNREFUSED);
}

static void new_programs_run(void)
{
	put("moved/script", O_CREAT, "#!/bin/sh -e\n[ \"$0 $1\" = './script a' ]; cp /bin/cat .; ./cat inner >../out\n");
	CHECK(system("cd moved; ./script a 2>/dev/null") == 126 << 8);
	CHECK(system("cd moved; chmod +x script; ./script a") == 0);
	SAME(contents("out"), "through");
}

int main(void)
{
#ifndef NATIVE
	open_device();
#endif
	an_early_reader_sees_later_writes();
	attributes_change();
	names_move();
	nameless_files_live_on();
	a_directory_is_emptied_while_it_is_read();
	a_large_file_keeps_its_bytes();
	a_socket_has_a_file();
	new_programs_run();
}
