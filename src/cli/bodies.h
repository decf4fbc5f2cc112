/* bodies.h: messages as the API shows them, and bytes on their way in and out. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/show.h"

enum { BODY_MAX = 512 << 20 }; /* Of what is read as one piece. */

/* `room` holds it if it had to be decoded. */
slice message_body(struct env *env, json_t *message, struct buf *room);

/* Finds where JSON objects end, without parsing them. All zeroes is its start. */
struct json_scan {
    size_t depth;
    bool in_text, is_escaped;
};

size_t json_scan_end(struct json_scan *scan, slice text); /* Just past the next end, or 0 if `text` holds none. */

/* "-" is standard input. These fail with the subcommand's fault. */
int input_open(struct cli *cli, const char *path);                          /* -1 if it fails. */
ssize_t input_read(struct cli *cli, int fd, struct buf *into, size_t most); /* 0 at the end, and -1 if it fails. */
bool input_read_all(struct cli *cli, const char *path, struct buf *into);
void input_close(int fd);

bool write_all(int fd, slice bytes); /* Sets errno. */

/* A file that gets its name only once it is whole and on disk. A pipe, a device or "-" is simply written. */
struct output {
    struct cli *cli;
    const char *path;
    char resolved[PATH_MAX]; /* Where a link leads, which is what gets replaced. */
    struct buf draft;        /* Its name until then. */
    int fd;
};

bool output_open(struct output *output, struct cli *cli, const char *path);
bool output_write(struct output *output, slice bytes);
bool output_close(struct output *output, bool keeps); /* Returns whether it was kept. */
