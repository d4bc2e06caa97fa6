/* An LD_PRELOAD library that simulates two file system behaviours:
   - NFS: flock(LOCK_EX) fails with EBADF unless the file is open for writing.
   - A mount without owners, for paths under $OWNERLESS_MOUNT: chmod fails with EPERM, and new
     directories have mode 0777. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_on_ownerless_mount(const char *path) {
    char resolved_path[PATH_MAX];
    const char *mount_path = getenv("OWNERLESS_MOUNT");
    return mount_path && realpath(path, resolved_path) &&
           strncmp(resolved_path, mount_path, strlen(mount_path)) == 0;
}

int flock(int fd, int operation) {
    if ((operation & LOCK_EX) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return -1;
    }
    return syscall(SYS_flock, fd, operation);
}

int chmod(const char *path, mode_t mode) {
    if (is_on_ownerless_mount(path)) {
        errno = EPERM;
        return -1;
    }
    return syscall(SYS_fchmodat, AT_FDCWD, path, mode);
}

int fchmod(int fd, mode_t mode) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (is_on_ownerless_mount(path)) {
        errno = EPERM;
        return -1;
    }
    return syscall(SYS_fchmod, fd, mode);
}

int mkdir(const char *path, mode_t mode) {
    int result = syscall(SYS_mkdirat, AT_FDCWD, path, mode);
    if (result == 0 && is_on_ownerless_mount(path)) syscall(SYS_fchmodat, AT_FDCWD, path, 0777);
    return result;
}
