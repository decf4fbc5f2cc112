/* disk.h: the data folder, behind a table so that tests can lose writes, fill it up and flip bits.
 * Threads: any thread may call, and every call but read_cached may block.
 * A call that returns int gives 0 or an errno. */
#pragma once

#include <sys/types.h>

#include "base/env.h"

/* What bypasses the page cache must keep buffers, positions and lengths to multiples of this. */
#define DISK_BLOCK ((size_t)4096)

enum { FILE_NAME_MAX = 32, NO_FILE = -1 };

enum disk_access {
    DISK_READ,      /* Through the page cache. */
    DISK_READ_ONCE, /* Past it. */
    DISK_WRITE,     /* Past it. Creates the file if need be, and keeps what it holds. */
};

struct disk_space {
    uint64_t free, total;
};

struct disk {
    const char *path; /* For messages. */
    int (*open)(struct disk *, const char *name, enum disk_access, int *file);
    void (*close)(struct disk *, int file);

    /* These give the bytes read, which are fewer only at the end of the file, or minus an errno.
     * read_cached gives up, with fewer or an error, rather than wait for the device. */
    ssize_t (*read)(struct disk *, int file, char *to, size_t len, uint64_t position);
    ssize_t (*read_cached)(struct disk *, int file, char *to, size_t len, uint64_t position);
    void (*read_ahead)(struct disk *, int file, size_t len, uint64_t position);

    int (*write)(struct disk *, int file, const char *from, size_t len, uint64_t position); /* NULL writes zeroes. */
    int (*sync)(struct disk *, int file); /* Never ENOSPC: a failed sync must not be tried again. */

    /* Names are durable only after sync_folder. */
    int (*rename)(struct disk *, const char *from, const char *to);
    int (*remove)(struct disk *, const char *name); /* A missing file is no error. */
    int (*sync_folder)(struct disk *);
    int (*list)(struct disk *, void (*visit)(void *context, const char *name, uint64_t size), void *context);
    struct disk_space (*space)(struct disk *);
};

enum folder_use {
    FOLDER_READ,  /* Keeps writers out. */
    FOLDER_WRITE, /* Creates the folder if need be, and keeps everyone else out. */
};

/* The real one. `path` must outlive it. */
struct disk *folder_open(struct env *env, const char *path, enum folder_use use, struct fault *fault);
void folder_close(struct env *env, struct disk *disk);

/* One that holds `size` bytes, and goes with the process. */
struct disk *memory_disk_open(struct env *env, uint64_t size);
void memory_disk_close(struct env *env, struct disk *disk);

extern const struct disk descriptor_disk; /* Only the calls that take a file, for both. */
