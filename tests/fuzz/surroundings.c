/* surroundings.c: the linker's --wrap sends the broker's calls here. CMakeLists.txt lists them. */
#include <sanitizer/asan_interface.h>
#include <sodium/randombytes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "fuzz.h"

#define WRAP(name) __typeof__(name) wrapped_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)

WRAP(env_read_clock);
WRAP(folder_open);
WRAP(folder_close);
WRAP(threads_start);
WRAP(threads_fd);
WRAP(threads_stop);
WRAP(net_dial);
WRAP(recv);

enum { GUARD_BYTES = 256 };

struct surroundings surroundings;
static struct env folder_env;

bool step_take(slice *input, struct step *step) {
    const char *mark = input->len > 2 ? memmem(input->ptr, input->len - 1, "\xfe\xed", 2) : NULL;
    *step = mark ? (struct step){slice_between(input->ptr, mark), (uint8_t)mark[2]} : (struct step){*input};
    *input = slice_after(*input, step->bytes.len + (mark ? 3 : 0));
    return mark || step->bytes.len > 0;
}

static uint32_t seeded_word(void) { return (uint32_t)dice_next(&surroundings.dice); }

static void seeded_bytes(void *to, size_t size) {
    for (size_t i = 0; i < size; i++) ((unsigned char *)to)[i] = (unsigned char)seeded_word();
}

void surroundings_reset(void) {
    static randombytes_implementation seeded = {.random = seeded_word, .buf = seeded_bytes};
    randombytes_set_implementation(&seeded);
    if (surroundings.folder) memory_disk_close(&folder_env, surroundings.folder);
    surroundings = (struct surroundings){1800000000000, .folder = memory_disk_open(&folder_env, GIB)};
    fake_workers_init(&surroundings.workers, &surroundings.dice);
}

void surroundings_do_jobs(void) {
    struct fake_workers *workers = &surroundings.workers;
    for (size_t crew = 0; crew < CREW_COUNT; crew++)
        while (!list_empty(&workers->submitted[crew])) fake_workers_run_one(workers);
    while (!list_empty(&workers->finished)) fake_workers_finish_one(workers);
}

static void log_if_asked(struct env *env, enum log_level level, const char *line) {
    (void)env, (void)level;
    if (getenv("WEIR_FUZZ_LOG")) fprintf(stderr, "%s\n", line);
}

struct env quiet_env(void) {
    return (struct env){.now_ms = surroundings.now_ms, .log = log_if_asked};
}

/* Input lies in one large buffer, where AddressSanitizer would not notice a parser that reads past its end. So what
 * follows it is poisoned, until the clock is read: that comes before each read of a socket, and after the last. */
ssize_t wrapped_recv(int fd, void *to, size_t room, int flags) {
    ssize_t got = real_recv(fd, to, room, flags);
    if (got > 0 && (size_t)got + GUARD_BYTES < room && (size_t)((char *)to - surroundings.poisoned.ptr) < KIB) {
        surroundings.poisoned.len = (size_t)((char *)to + got + GUARD_BYTES - surroundings.poisoned.ptr);
        ASAN_POISON_MEMORY_REGION((char *)to + got, GUARD_BYTES);
    }
    return got;
}

void wrapped_env_read_clock(struct env *env) {
    ASAN_UNPOISON_MEMORY_REGION(surroundings.poisoned.ptr, surroundings.poisoned.len);
    surroundings.poisoned.len = 0;
    env->now_ms = surroundings.now_ms;
}

struct disk *wrapped_folder_open(struct env *env, const char *path, enum folder_use use, struct fault *fault) {
    (void)env, (void)path, (void)use, (void)fault;
    return surroundings.folder;
}

void wrapped_folder_close(struct env *env, struct disk *disk) { (void)env, (void)disk; }

struct workers *wrapped_threads_start(struct env *env, struct fault *fault) {
    (void)env, (void)fault;
    return &surroundings.workers.workers;
}

int wrapped_threads_fd(struct workers *workers) {
    static int never_ready;
    (void)workers;
    if (!never_ready) never_ready = eventfd(0, EFD_CLOEXEC);
    return never_ready;
}

void wrapped_threads_stop(struct workers *workers) { (void)workers; }

/* An input can add a link to any address. None is ever resolved or called. */
struct conn *wrapped_net_dial(struct net *net, const char *address, bool use_tls, const struct protocol *protocol,
                              void *service) {
    (void)address;
    return real_net_dial(net, "", use_tls, protocol, service);
}
