/* folder.c: struct disk on a Linux file system. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "store/disk.h"

struct folder {
    struct disk disk;
    int fd;
};

static int fd_of(struct disk *disk) { return CONTAINER_OF(disk, struct folder, disk)->fd; }

static int outcome(long result) { return result < 0 ? errno : 0; }

static int open_file(struct disk *disk, const char *name, enum disk_access access, int *file) {
    *file = openat(fd_of(disk), name, O_CLOEXEC | (access == DISK_WRITE ? O_WRONLY | O_CREAT : O_RDONLY), 0600);
    if (*file < 0) return errno;
    if (access != DISK_READ) fcntl(*file, F_SETFL, O_DIRECT); /* Only for speed: some file systems refuse. */
    return 0;
}

static void close_file(struct disk *disk, int file) {
    (void)disk;
    close(file);
}

static ssize_t read_file(struct disk *disk, int file, char *to, size_t len, uint64_t position) {
    (void)disk;
    size_t done = 0;
    while (done < len) {
        size_t wanted = MIN(len - done, GIB);
        ssize_t got = pread(file, to + done, wanted, (off_t)(position + done));
        if (got < 0) return -errno;
        done += (size_t)got;
        if ((size_t)got < wanted) break;
    }
    return (ssize_t)done;
}

static ssize_t read_cached(struct disk *disk, int file, char *to, size_t len, uint64_t position) {
    (void)disk;
    ssize_t got = preadv2(file, &(struct iovec){to, len}, 1, (off_t)position, RWF_NOWAIT);
    return got < 0 ? -errno : got;
}

static void read_ahead(struct disk *disk, int file, size_t len, uint64_t position) {
    (void)disk;
    posix_fadvise(file, (off_t)position, (off_t)len, POSIX_FADV_WILLNEED);
}

static ssize_t write_some_zeroes(int file, size_t len, uint64_t position) {
    static _Alignas(DISK_BLOCK) const char zeroes[4 * DISK_BLOCK];
    struct iovec parts[64];
    int count = 0;
    for (; len > 0 && count < (int)COUNT_OF(parts); len -= parts[count++].iov_len)
        parts[count] = (struct iovec){(void *)zeroes, MIN(len, sizeof zeroes)};
    return pwritev(file, parts, count, (off_t)position);
}

static int write_file(struct disk *disk, int file, const char *from, size_t len, uint64_t position) {
    (void)disk;
    for (size_t done = 0; done < len;) {
        ssize_t written = from ? pwrite(file, from + done, MIN(len - done, GIB), (off_t)(position + done))
                               : write_some_zeroes(file, len - done, position + done);
        if (written < 0) return errno == EDQUOT ? ENOSPC : errno;
        done += (size_t)written;
    }
    return 0;
}

static int sync_outcome(int result) { return result == 0 ? 0 : errno == ENOSPC ? EIO : errno; }

static int sync_file(struct disk *disk, int file) {
    (void)disk;
    return sync_outcome(fdatasync(file));
}

const struct disk descriptor_disk = {
    .close = close_file,
    .read = read_file,
    .read_cached = read_cached,
    .read_ahead = read_ahead,
    .write = write_file,
    .sync = sync_file,
};

static int sync_folder(struct disk *disk) { return sync_outcome(fsync(fd_of(disk))); }

static int rename_file(struct disk *disk, const char *from, const char *to) {
    return outcome(renameat(fd_of(disk), from, fd_of(disk), to));
}

/* Where freed blocks are discarded, freeing many at once holds up the device, and so the journal, for ten
 * milliseconds or more. So a file that has lost its last name is shrunk in steps. */
static int remove_file(struct disk *disk, const char *name) {
    int file = openat(fd_of(disk), name, O_WRONLY | O_CLOEXEC);
    int error = unlinkat(fd_of(disk), name, 0) == 0 || errno == ENOENT ? 0 : errno;
    struct stat status;
    if (file < 0) return error;
    off_t size = fstat(file, &status) == 0 && status.st_nlink == 0 ? status.st_size : 0;
    while ((size -= (off_t)MIB) > 0 && ftruncate(file, size) == 0) {
    }
    close(file);
    return error;
}

static int list_files(struct disk *disk, void (*visit)(void *, const char *, uint64_t), void *context) {
    DIR *listing = opendir(disk->path);
    if (!listing) return errno;
    int error = 0;
    while (!error) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        struct stat status;
        if (!entry || fstatat(fd_of(disk), entry->d_name, &status, 0) < 0) {
            error = errno;
            break;
        }
        if (S_ISREG(status.st_mode)) visit(context, entry->d_name, (uint64_t)status.st_size);
    }
    closedir(listing);
    return error;
}

static struct disk_space space(struct disk *disk) {
    struct statvfs status;
    if (fstatvfs(fd_of(disk), &status) < 0 || status.f_blocks == 0) return (struct disk_space){UINT64_MAX, UINT64_MAX};
    return (struct disk_space){status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize};
}

/* Like mkdir -p, and each new name is synced: a folder that power loss takes away would take the data with it. */
static int make_folder(const char *path) { // NOLINT(misc-no-recursion): once for each part of the path
    if (access(path, F_OK) == 0) return 0;
    if (errno != ENOENT || !*path) return errno;
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *parent = dirname(copy);
    int error = make_folder(parent);
    if (error) return error;
    if (mkdir(path, 0700) < 0 && errno != EEXIST) return errno;
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return errno;
    error = outcome(fsync(fd));
    close(fd);
    return error;
}

struct disk *folder_open(struct env *env, const char *path, enum folder_use use, struct fault *fault) {
    int error = use == FOLDER_WRITE ? make_folder(path) : 0;
    int fd = error ? NO_FILE : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        fail(fault, "cannot open the data folder %s: %s", path, strerror(error ? error : errno));
        return NULL;
    }
    if (flock(fd, LOCK_NB | (use == FOLDER_WRITE ? LOCK_EX : LOCK_SH)) < 0) {
        if (errno == EWOULDBLOCK)
            fail(fault, "the data folder %s is in use by another weir; stop that one, or name another folder", path);
        else
            fail(fault, "cannot lock the data folder %s: %s", path, strerror(errno));
        close(fd);
        return NULL;
    }
    struct folder *folder = mem_alloc(env, sizeof *folder);
    folder->fd = fd;
    folder->disk = descriptor_disk;
    folder->disk.path = path;
    folder->disk.open = open_file;
    folder->disk.rename = rename_file;
    folder->disk.remove = remove_file;
    folder->disk.sync_folder = sync_folder;
    folder->disk.list = list_files;
    folder->disk.space = space;
    return &folder->disk;
}

void folder_close(struct env *env, struct disk *disk) {
    close(fd_of(disk));
    mem_free(env, CONTAINER_OF(disk, struct folder, disk));
}
