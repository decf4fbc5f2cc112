#include "cli/bodies.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base64.h"

slice message_body(struct env *env, json_t *message, struct buf *room) {
    slice coded = slice_of_json(json_object_get(message, "body_base64"));
    if (!coded.ptr) return slice_of_json(json_object_get(message, "body"));
    buf_clear(room);
    return base64_decode(coded, NULL, buf_reserve(env, room, coded.len));
}

size_t json_scan_end(struct json_scan *scan, slice text) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (scan->in_text) {
            scan->in_text = scan->is_escaped || c != '"';
            scan->is_escaped = !scan->is_escaped && c == '\\';
        } else if (c == '"') {
            scan->in_text = true;
        } else if (c == '{' || c == '[') {
            scan->depth++;
        } else if ((c == '}' || c == ']') && scan->depth > 0 && --scan->depth == 0) {
            return i + 1;
        }
    }
    return 0;
}

static bool is_standard(const char *path) { return strcmp(path, "-") == 0; }

int input_open(struct cli *cli, const char *path) {
    int fd = is_standard(path) ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) fail(&cli->fault, "cannot read %s: %s", path, strerror(errno));
    return fd;
}

ssize_t input_read(struct cli *cli, int fd, struct buf *into, size_t most) {
    char *to = buf_reserve(cli->env, into, most);
    ssize_t got = stop_is_asked() ? -1 : read(fd, to, most);
    if (got >= 0)
        buf_commit(into, to + got);
    else if (cli_may_go_on(cli))
        fail(&cli->fault, "cannot read the input: %s", strerror(errno));
    return got;
}

bool input_read_all(struct cli *cli, const char *path, struct buf *into) {
    int fd = input_open(cli, path);
    ssize_t got = fd < 0 ? -1 : 1;
    while (got > 0 && buf_len(into) <= BODY_MAX) got = input_read(cli, fd, into, MIB);
    input_close(fd);
    return got == 0 || (got > 0 && fail(&cli->fault, "the input may take %s", phrase_bytes(BODY_MAX).text));
}

void input_close(int fd) {
    if (fd > STDIN_FILENO) close(fd);
}

bool write_all(int fd, slice bytes) {
    for (ssize_t written; bytes.len > 0; bytes = slice_after(bytes, (size_t)written))
        if ((written = write(fd, bytes.ptr, bytes.len)) < 0) return false;
    return true;
}

static bool cannot_write(const struct output *output) {
    return fail(&output->cli->fault, "cannot write %s: %s",
                is_standard(output->path) ? "to standard output" : output->path, strerror(errno));
}

bool output_open(struct output *output, struct cli *cli, const char *path) {
    struct stat status;
    *output = (struct output){cli, path, .fd = STDOUT_FILENO};
    if (is_standard(path)) return true;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && realpath(path, output->resolved))
        output->path = path = output->resolved;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        buf_printf(cli->env, &output->draft, "%s.partial-XXXXXX", path);
        output->fd = mkostemp(output->draft.data, O_CLOEXEC);
    }
    if (output->fd >= 0) return true;
    cannot_write(output);
    buf_free(cli->env, &output->draft);
    return false;
}

bool output_write(struct output *output, slice bytes) { return write_all(output->fd, bytes) || cannot_write(output); }

static bool give_name(struct output *output) {
    if (fsync(output->fd) < 0 || rename(output->draft.data, output->path) < 0) return false;
    int folder = open(dirname(output->draft.data), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    buf_free(output->cli->env, &output->draft);
    bool is_synced = folder >= 0 && fsync(folder) == 0;
    if (folder >= 0) close(folder);
    return is_synced;
}

bool output_close(struct output *output, bool keeps) {
    if (keeps && output->draft.data) keeps = give_name(output) || cannot_write(output);
    if (output->draft.data) unlink(output->draft.data);
    if (output->fd != STDOUT_FILENO) close(output->fd);
    buf_free(output->cli->env, &output->draft);
    return keeps;
}
