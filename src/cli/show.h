/* show.h: printing for people, and for programs. Text from the broker never reaches a terminal as control codes. */
#pragma once

#include "cli/api.h"

/* Short enough to pass by value. */
struct phrase {
    char text[40];
};

struct phrase phrase_count(uint64_t count); /* 1,234,567 */
struct phrase phrase_bytes(uint64_t bytes); /* 1.2 MiB */
struct phrase phrase_span(uint64_t ms);     /* 3m 20s */
struct phrase phrase_time(uint64_t ms);     /* 2025-01-31T12:00:00.000Z */

static inline const char *plural(uint64_t count) { return count == 1 ? "" : "s"; }

void make_harmless(char *text, size_t len, bool keeps_lines); /* Control characters become '?'. */
void show_line(const char *format, ...) PRINTF_LIKE(1);       /* Made harmless, and with an LF. */
void show_json(const json_t *json);                           /* On one line. */

enum cell { CELL_TEXT, CELL_NUMBER, CELL_COUNT, CELL_BYTES, CELL_SPAN, CELL_TIME };

struct column {
    const char *title; /* A table ends with a row that has none. */
    const char *path;  /* As for json_at. */
    enum cell cell;
};

/* Rows, kept until their widths are known. With --json each is printed at once instead, whole. */
struct sheet {
    struct cli *cli;
    const struct column *columns;
    size_t width_max; /* Of a line, if it is not 0. */
    struct buf cells; /* Each ends with a NUL. */
};

bool sheet_add(void *sheet, json_t *row);           /* It suits api_each. */
void sheet_show(struct sheet *sheet);               /* And frees it. */
bool sheet_end(struct sheet *sheet, bool is_whole); /* Shows it only if it is whole, and returns that. */
bool show_list(struct api *api, const struct column *columns, uint64_t count_max); /* Every page of a GET. */

bool show_count_of_post(struct api *api, const char *verb); /* Which is the member of the reply that counts messages. */

/* A line on standard error that is redrawn while long work goes on, if that is a terminal. */
struct progress {
    const char *verb, *unit; /* A NULL unit is bytes. */
    uint64_t total;          /* 0 if it is not known. */
    bool is_hidden;
    uint64_t began_us, drawn_us;
};

void progress_show(struct progress *progress, uint64_t done);
void progress_end(struct progress *progress);
