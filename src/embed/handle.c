/* handle.c: a broker's life, and errors. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "embed/embed.h"

static _Thread_local struct fault last_error;

const char *weir_error(void) { return last_error.text; }

weir_status call_fails(weir_status status, const char *format, ...) {
    char line[sizeof last_error.text];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    fail(&last_error, "%s", line);
    return status;
}

weir_status call_check_name(const char *what, const char *name) {
    if (name && *name && strnlen(name, NAME_BYTES_MAX + 1) <= NAME_BYTES_MAX) return WEIR_OK;
    return call_fails(WEIR_INVALID, "a %s's name must have 1 to %d bytes", what, NAME_BYTES_MAX);
}

weir_status call_lacks(const char *what) { return call_fails(WEIR_INVALID, "the %s is NULL", what); }

static void log_to_program(struct env *env, enum log_level level, const char *line) {
    (void)level;
    const weir_options *options = &CONTAINER_OF(env, weir, env)->options;
    options->log(options->log_context, line);
}

/* The folder may have to be opened again, and by then the program may be working in another. */
static bool anchor_folder(struct config *config) {
    if (!config->data_path || config->data_path[0] == '/') return true;
    char here[PATH_MAX];
    if (!getcwd(here, sizeof here)) return fail(&last_error, "cannot find the working folder: %s", strerror(errno));
    struct buf path = {0};
    buf_printf(config->env, &path, "%s/%s", here, config->data_path);
    bool is_set = config_set(config, S("store.data"), buf_slice(&path), &last_error);
    buf_free(config->env, &path);
    return is_set;
}

static bool configure(struct config *config, const weir_options *options) {
    mem_free(config->env, config->data_path);
    config->data_path = NULL;
    if (options->config_file && !config_read(config, options->config_file, &last_error)) return false;
    for (const char *const *setting = options->settings; setting && *setting; setting++)
        if (!config_assign(config, *setting, &last_error)) return false;
    if (options->data && !config_set(config, S("store.data"), slice_of(options->data), &last_error)) return false;
    config->broker.store.in_memory = !config->data_path;
    return anchor_folder(config);
}

static weir *create(const weir_options *options) {
    weir *w = aligned_alloc(_Alignof(weir), sizeof *w);
    if (!w) return NULL;
    *w = (weir){.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                .users = 1,
                .turn = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                .turn_given = PTHREAD_COND_INITIALIZER,
                .options = options ? *options : (weir_options){0}};
    env_init(&w->env);
    if (w->options.log) w->env.log = log_to_program;
    config_init(&w->config, &w->env);
    struct link *lists[] = {&w->awaiting_disk, &w->awaiting_room, &w->intakes, &w->flooded_intakes};
    for (size_t i = 0; i < COUNT_OF(lists); i++) list_init(lists[i]);
    w->spare = mem_zalloc(&w->env, sizeof *w->spare);
    return w;
}

static void destroy(weir *w) {
    struct buf *rooms[] = {&w->properties, &w->converted, &w->headers, &w->parts};
    for (size_t i = 0; i < COUNT_OF(rooms); i++) buf_free(&w->env, rooms[i]);
    mem_free(&w->env, w->spare);
    config_free(&w->config);
    if (w->bell >= 0) close(w->bell);
    free(w);
}

static weir_status start(weir *w) {
    if (w->bell < 0) return call_fails(WEIR_FAILED, "cannot start the broker: %s", strerror(errno));
    if (!configure(&w->config, &w->options)) return WEIR_INVALID;
    if (!server_open(&w->server, &w->env, &w->config, &w->config, &last_error)) return WEIR_FAILED;
    w->committed = store_committed(&broker_of(w)->store);
    int error = thread_start(&w->loop, "weir", loop_run, w);
    if (!error) return WEIR_OK;
    server_close(&w->server, &last_error);
    return call_fails(WEIR_FAILED, "cannot start the broker's thread: %s", strerror(error));
}

weir_status weir_open(const weir_options *options, weir **broker) {
    if (!broker) return call_lacks("place for the broker");
    weir *w = create(options);
    weir_status status = w ? start(w) : call_fails(WEIR_FAILED, "cannot start the broker: %s", strerror(ENOMEM));
    if (w && status) destroy(w);
    *broker = status ? NULL : w;
    return status;
}

weir_status weir_serve(weir *w) {
    weir_status status = turn_take(w);
    if (!status && !w->listening) {
        outlets_look(w, true); /* Their room was counted with no other publishers in mind. */
        status = server_listen(&w->server, &last_error) ? WEIR_OK : WEIR_FAILED;
        w->listening = !status;
        eventfd_write(w->bell, 1);
    }
    return turn_give(w, status);
}

weir_status weir_stop(weir *w) {
    if (!w) return call_lacks("broker");
    weir_status status = turn_take(w);
    w->stopping = true;
    if (!status) turn_work(w);
    if (!status) status = sleep_for_disk(w, UINT64_MAX);
    return turn_give(w, status == WEIR_CLOSED ? WEIR_OK : status);
}

void handle_release(weir *w) {
    if (--w->users > 0) return;
    pthread_join(w->loop, NULL);
    destroy(w);
}

weir_status weir_close(weir *w) {
    if (!w) return WEIR_OK;
    weir_status status = weir_stop(w);
    handle_release(w);
    return status;
}
