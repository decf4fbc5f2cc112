/* memory_disk.c: struct disk on files that have no name in any file system, and go with the process. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/list.h"
#include "store/files.h"

/* Workers make these, so they are not counted in an env. */
struct memory_file {
    struct link link;
    struct file_name name;
    int fd;
};

struct memory_disk {
    struct disk disk;
    uint64_t size;
    pthread_mutex_t lock; /* Guards `files`. */
    struct link files;
};

static struct memory_disk *lock(struct disk *disk) {
    struct memory_disk *memory = CONTAINER_OF(disk, struct memory_disk, disk);
    pthread_mutex_lock(&memory->lock);
    return memory;
}

static int unlock(struct memory_disk *memory, int error) {
    pthread_mutex_unlock(&memory->lock);
    return error;
}

static struct memory_file *find(struct memory_disk *memory, const char *name) {
    LIST_EACH (file, &memory->files, struct memory_file, link)
        if (strcmp(file->name.text, name) == 0) return file;
    errno = ENOENT;
    return NULL;
}

static void destroy(struct memory_file *file) {
    if (!file) return;
    link_remove(&file->link);
    close(file->fd);
    free(file);
}

static struct memory_file *create(struct memory_disk *memory, const char *name) {
    struct memory_file *file = malloc(sizeof *file);
    if (!file || (file->fd = memfd_create(name, MFD_CLOEXEC)) < 0) {
        free(file);
        return NULL;
    }
    file->name = file_named(name);
    list_append(&memory->files, &file->link);
    return file;
}

static int open_file(struct disk *disk, const char *name, enum disk_access access, int *handle) {
    struct memory_disk *memory = lock(disk);
    struct memory_file *file = find(memory, name);
    if (!file && access == DISK_WRITE) file = create(memory, name);
    *handle = file ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : NO_FILE;
    return unlock(memory, *handle < 0 ? errno : 0);
}

static int rename_file(struct disk *disk, const char *from, const char *to) {
    struct memory_disk *memory = lock(disk);
    struct memory_file *file = find(memory, from);
    if (!file) return unlock(memory, ENOENT);
    destroy(find(memory, to));
    file->name = file_named(to);
    return unlock(memory, 0);
}

static int remove_file(struct disk *disk, const char *name) {
    struct memory_disk *memory = lock(disk);
    destroy(find(memory, name));
    return unlock(memory, 0);
}

static int list_files(struct disk *disk, void (*visit)(void *, const char *, uint64_t), void *context) {
    struct memory_disk *memory = lock(disk);
    struct stat status;
    LIST_EACH (file, &memory->files, struct memory_file, link)
        if (fstat(file->fd, &status) == 0) visit(context, file->name.text, (uint64_t)status.st_size);
    return unlock(memory, 0);
}

static void subtract(void *space, const char *name, uint64_t size) {
    (void)name;
    ((struct disk_space *)space)->free -= MIN(size, ((struct disk_space *)space)->free);
}

static struct disk_space space(struct disk *disk) {
    uint64_t size = CONTAINER_OF(disk, struct memory_disk, disk)->size;
    struct disk_space space = {size, size};
    list_files(disk, subtract, &space);
    return space;
}

static int sync_nothing(struct disk *disk) {
    (void)disk;
    return 0;
}

struct disk *memory_disk_open(struct env *env, uint64_t size) {
    struct memory_disk *memory = mem_alloc(env, sizeof *memory);
    *memory = (struct memory_disk){descriptor_disk, size, PTHREAD_MUTEX_INITIALIZER};
    list_init(&memory->files);
    memory->disk.path = "(memory)";
    memory->disk.open = open_file;
    memory->disk.read_cached = descriptor_disk.read;
    memory->disk.rename = rename_file;
    memory->disk.remove = remove_file;
    memory->disk.sync_folder = sync_nothing;
    memory->disk.list = list_files;
    memory->disk.space = space;
    return &memory->disk;
}

void memory_disk_close(struct env *env, struct disk *disk) {
    struct memory_disk *memory = CONTAINER_OF(disk, struct memory_disk, disk);
    LIST_EACH (file, &memory->files, struct memory_file, link) destroy(file);
    mem_free(env, memory);
}
