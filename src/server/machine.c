#include "server/machine.h"

#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/number.h"

/* Finds the first line that starts with `prefix`, and returns the rest of it. */
static slice line_after(const char *path, const char *prefix, char line[PATH_MAX]) {
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(line, PATH_MAX, file)) found = strncmp(line, prefix, strlen(prefix)) == 0;
    if (file) fclose(file);
    return found ? slice_after((slice){line, strcspn(line, "\n")}, strlen(prefix)) : S("");
}

static uint64_t limit_in(const char *path) {
    char line[PATH_MAX];
    uint64_t limit;
    return parse_u64(line_after(path, "", line), &limit) ? limit : UINT64_MAX;
}

uint64_t machine_memory(void) {
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t limit = limit_in("/sys/fs/cgroup/memory/memory.limit_in_bytes"); /* Control groups, version 1. */
    char line[PATH_MAX], path[PATH_MAX + 32];
    slice group = line_after("/proc/self/cgroup", "0::", line);
    for (size_t len = 0; len <= group.len; len++) { /* Each group above ours limits it too. */
        if (len < group.len && group.ptr[len] != '/') continue;
        snprintf(path, sizeof path, "/sys/fs/cgroup%.*s/memory.max", (int)len, group.ptr);
        limit = MIN(limit, limit_in(path));
    }
    struct rlimit data, addresses; /* These count what is only reserved too, such as stacks: allow half for that. */
    getrlimit(RLIMIT_DATA, &data);
    getrlimit(RLIMIT_AS, &addresses);
    return MIN(MIN(physical, limit), MIN(data.rlim_cur, addresses.rlim_cur) / 2);
}

uint64_t machine_file_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

void machine_raise_file_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void machine_keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
    struct rlimit addresses;
    getrlimit(RLIMIT_AS, &addresses);
    if (addresses.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1); /* Each thread's own would reserve 64 MiB. */
}

void machine_return_freed_memory(void) { malloc_trim(0); }
