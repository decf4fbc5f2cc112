#include "store/files.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"

struct file_name file_named(const char *text) {
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s", text);
    return name;
}

struct file_name file_numbered(const char *prefix, uint64_t number) {
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s%016" PRIu64, prefix, number);
    return name;
}

bool file_number(const char *name, const char *prefix, uint64_t *number) {
    return strncmp(name, prefix, strlen(prefix)) == 0 && parse_u64(slice_of(name + strlen(prefix)), number) &&
           strcmp(name, file_numbered(prefix, *number).text) == 0;
}

bool file_holds_data(const char *name) {
    uint64_t number;
    return strcmp(name, STATE_FILE) == 0 || file_number(name, JOURNAL_PREFIX, &number) ||
           file_number(name, PACK_PREFIX, &number);
}

static void note_data(void *found, const char *name, uint64_t size) {
    (void)size;
    *(bool *)found |= file_holds_data(name);
}

bool files_exist(struct disk *disk) {
    bool found = false;
    disk->list(disk, note_data, &found);
    return found;
}

struct copying {
    struct disk *from, *to;
    char *buffer; /* Of one MiB. */
    struct fault *fault;
    bool failed;
};

static void read_what_can_be(struct disk *disk, int file, char *to, size_t len, uint64_t position) {
    memset(to, 0, len);
    if (disk->read(disk, file, to, len, position) >= 0) return;
    for (size_t at = 0; at < len; at += DISK_BLOCK)
        if (disk->read(disk, file, to + at, DISK_BLOCK, position + at) < 0) memset(to + at, 0, DISK_BLOCK);
}

static int copy_into(struct copying *copying, int source, const char *name, uint64_t size) {
    struct disk *to = copying->to;
    int target, error = to->open(to, name, DISK_WRITE, &target);
    if (error) return error;
    for (uint64_t position = 0; position < size && !error; position += MIB) {
        size_t len = roundup(MIN(size - position, MIB), DISK_BLOCK);
        read_what_can_be(copying->from, source, copying->buffer, len, position);
        error = to->write(to, target, copying->buffer, len, position);
    }
    if (!error) error = to->sync(to, target);
    to->close(to, target);
    return error ? error : to->sync_folder(to);
}

static void copy_file(void *context, const char *name, uint64_t size) {
    struct copying *copying = context;
    if (copying->failed || !file_holds_data(name)) return;
    int source, error = copying->from->open(copying->from, name, DISK_READ_ONCE, &source);
    if (!error) {
        error = copy_into(copying, source, name, size);
        copying->from->close(copying->from, source);
    }
    if (error)
        fail(copying->fault, "cannot copy %s/%s to %s: %s", copying->from->path, name, copying->to->path,
             strerror(error));
    copying->failed = error != 0;
}

bool files_copy(struct env *env, struct disk *from, struct disk *to, struct fault *fault) {
    struct copying copying = {from, to, mem_aligned(env, DISK_BLOCK, MIB), fault};
    int error = from->list(from, copy_file, &copying);
    mem_free(env, copying.buffer);
    return error ? fail(fault, "cannot list %s: %s", from->path, strerror(error)) : !copying.failed;
}
