/* disk_shim.c: preloaded into weir, to hold up or fail its disk calls.
 *
 * $DISK_SHIM names a folder. A switch is on while a file of its name is there:
 *   hold-sync   fdatasync waits               fail-sync   fdatasync fails with EIO
 *   hold-read   reads of packs wait           fail-read   reads of packs fail with EIO
 *   low-space   fstatvfs shows 1 MiB free     no-space    writes fail with ENOSPC
 *   small-disk  the data folder is all that a disk of 32 MiB holds
 * Each event adds a byte to a file of its name: sync, sync-held, read-held and write-refused. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { SMALL_DISK = 32 << 20 };

struct path {
    char text[PATH_MAX];
};

static struct path control(const char *name) {
    struct path path;
    const char *folder = getenv("DISK_SHIM");
    if (!folder) abort();
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static bool is_on(const char *name) {
    struct path path = control(name);
    return access(path.text, F_OK) == 0;
}

static void note(const char *event) {
    struct path path = control(event);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, ".", 1) != 1) abort();
    close(fd);
}

static void wait_while(const char *name, const char *event) {
    if (is_on(name)) note(event);
    while (is_on(name)) usleep(1000);
}

static int fail_with(int error) {
    errno = error;
    return -1;
}

static struct path path_of(int fd) {
    char link[32];
    struct path path = {""};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path.text, sizeof path.text - 1) < 0) abort();
    return path;
}

static bool is_pack(int fd) {
    struct path path = path_of(fd);
    return strncmp(basename(path.text), "pack-", strlen("pack-")) == 0;
}

static off_t left_on_small_disk(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) abort();
    off_t left = SMALL_DISK;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode)) left -= status.st_size;
    closedir(listing);
    return left > 0 ? left : 0;
}

static bool fits(int fd, off_t end) {
    struct path path = path_of(fd);
    struct stat status;
    *basename(path.text) = '\0';
    return fstat(fd, &status) == 0 && end - status.st_size <= left_on_small_disk(path.text);
}

static bool refuses_write(int fd, off_t end) {
    bool refuses = is_on("no-space") || (is_on("small-disk") && !fits(fd, end));
    if (refuses) note("write-refused");
    return refuses;
}

int fdatasync(int fd) {
    wait_while("hold-sync", "sync-held");
    if (is_on("fail-sync")) return fail_with(EIO);
    note("sync");
    return REAL(fdatasync)(fd);
}

ssize_t pread(int fd, void *to, size_t len, off_t position) {
    if (is_pack(fd)) {
        wait_while("hold-read", "read-held");
        if (is_on("fail-read")) return fail_with(EIO);
    }
    return REAL(pread)(fd, to, len, position);
}

/* weir asks with this whether the page cache has the bytes. */
ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t position, int flags) {
    if (is_on("hold-read") || is_on("fail-read")) return fail_with(EAGAIN);
    return REAL(preadv2)(fd, parts, count, position, flags);
}

ssize_t pwrite(int fd, const void *from, size_t len, off_t position) {
    return refuses_write(fd, position + (off_t)len) ? fail_with(ENOSPC) : REAL(pwrite)(fd, from, len, position);
}

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t position) {
    off_t end = position;
    for (int i = 0; i < count; i++) end += (off_t)parts[i].iov_len;
    return refuses_write(fd, end) ? fail_with(ENOSPC) : REAL(pwritev)(fd, parts, count, position);
}

int fstatvfs(int fd, struct statvfs *status) {
    int result = REAL(fstatvfs)(fd, status);
    if (result == 0 && is_on("low-space")) status->f_bavail = (1 << 20) / status->f_frsize;
    if (result == 0 && is_on("small-disk")) {
        struct path folder = path_of(fd);
        status->f_blocks = SMALL_DISK / status->f_frsize;
        status->f_bavail = (fsblkcnt_t)left_on_small_disk(folder.text) / status->f_frsize;
    }
    return result;
}
