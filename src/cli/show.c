#include "cli/show.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/number.h"

enum { COLUMNS_MAX = 16, ALIGNED_MAX = 60, REDRAW_US = 200000 };

static PRINTF_LIKE(1) struct phrase phrase_of(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

static struct phrase phrase_number(uint64_t number) { return phrase_of("%" PRIu64, number); }

struct phrase phrase_count(uint64_t count) {
    struct phrase phrase = {0};
    char digits[DECIMAL_MAX], *end = format_u64(digits, count), *to = phrase.text;
    for (const char *from = digits; from < end; from++) {
        if (from > digits && (end - from) % 3 == 0) *to++ = ',';
        *to++ = *from;
    }
    return phrase;
}

struct phrase phrase_bytes(uint64_t bytes) {
    if (bytes < KIB) return phrase_of("%" PRIu64 " B", bytes);
    int power = (63 - __builtin_clzll(bytes)) / 10;
    return phrase_of("%.1f %ciB", (double)bytes / (double)(UINT64_C(1) << 10 * power), "KMGTPE"[power - 1]);
}

struct phrase phrase_span(uint64_t ms) {
    uint64_t seconds = ms / 1000, minutes = seconds / 60, hours = minutes / 60;
    if (seconds == 0) return phrase_of("%" PRIu64 "ms", ms);
    if (minutes == 0) return phrase_of("%" PRIu64 ".%" PRIu64 "s", seconds, ms % 1000 / 100);
    if (hours == 0) return phrase_of("%" PRIu64 "m %" PRIu64 "s", minutes, seconds % 60);
    if (hours < 24) return phrase_of("%" PRIu64 "h %" PRIu64 "m", hours, minutes % 60);
    return phrase_of("%" PRIu64 "d %" PRIu64 "h", hours / 24, hours % 24);
}

struct phrase phrase_time(uint64_t ms) {
    return phrase_of("%s", stamp_of(ms).text);
}

void make_harmless(char *text, size_t len, bool keeps_lines) {
    for (size_t i = 0; i < len; i++) {
        uint8_t byte = (uint8_t)text[i];
        bool is_layout = keeps_lines && (byte == '\n' || byte == '\t');
        bool is_c1 = byte == 0xc2 && i + 1 < len && ((uint8_t)text[i + 1] & 0xe0) == 0x80;
        if (is_c1) text[i++] = '?';
        if (is_c1 || byte == 0x7f || (byte < ' ' && !is_layout)) text[i] = '?';
    }
}

void show_line(const char *format, ...) {
    char *line;
    va_list arguments;
    va_start(arguments, format);
    int len = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (len < 0) abort();
    make_harmless(line, (size_t)len, false);
    puts(line);
    free(line);
}

/* JSON escapes only some of the control characters. */
void show_json(const json_t *json) {
    char *line = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    if (line && isatty(STDOUT_FILENO)) make_harmless(line, strlen(line), false);
    puts(line ? line : "null");
    free(line);
}

static void add_cell(struct sheet *sheet, slice text) {
    char *to = buf_reserve(sheet->cli->env, &sheet->cells, text.len + 1);
    *slice_copy(to, text) = '\0';
    make_harmless(to, text.len, false);
    buf_commit(&sheet->cells, to + text.len + 1);
}

static void add_member(struct sheet *sheet, enum cell cell, const json_t *value) {
    static struct phrase (*const phrasers[])(uint64_t) = {
        [CELL_TEXT] = phrase_number, [CELL_NUMBER] = phrase_number, [CELL_COUNT] = phrase_count,
        [CELL_BYTES] = phrase_bytes, [CELL_SPAN] = phrase_span,     [CELL_TIME] = phrase_time,
    };
    uint64_t number = (uint64_t)json_number_value(value);
    char *dump = json_is_object(value) || json_is_array(value) ? json_dumps(value, JSON_COMPACT) : NULL;
    struct phrase phrase = {"-"};
    if (json_is_boolean(value)) phrase = phrase_of("%s", json_is_true(value) ? "yes" : "no");
    if (json_is_number(value) && (number > 0 || cell < CELL_SPAN)) phrase = phrasers[cell](number);
    add_cell(sheet, json_string_length(value) > 0 ? slice_of_json(value) : slice_of(dump ? dump : phrase.text));
    free(dump);
}

static void add_titles(struct sheet *sheet) {
    if (buf_len(&sheet->cells) > 0) return;
    for (const struct column *column = sheet->columns; column->title; column++)
        add_cell(sheet, slice_of(column->title));
}

bool sheet_add(void *context, json_t *row) {
    struct sheet *sheet = context;
    if (cli_flag(sheet->cli, "json")) {
        show_json(row);
        return true;
    }
    add_titles(sheet);
    for (const struct column *column = sheet->columns; column->title; column++)
        add_member(sheet, column->cell, json_at(row, column->path));
    return true;
}

static size_t character_count(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += (*text & 0xc0) != 0x80;
    return count;
}

/* Returns the cell after the row's last. */
static const char *show_row(const struct sheet *sheet, const size_t *widths, const char *cell) {
    struct env *env = sheet->cli->env;
    struct buf line = {0};
    for (size_t i = 0; sheet->columns[i].title; i++, cell += strlen(cell) + 1) {
        int gap = (int)(widths[i] - MIN(widths[i], character_count(cell)));
        bool is_right = sheet->columns[i].cell != CELL_TEXT && sheet->columns[i].cell != CELL_TIME;
        buf_printf(env, &line, "%*s%s", is_right ? gap : 0, "", cell);
        if (sheet->columns[i + 1].title) buf_printf(env, &line, "%*s  ", is_right ? 0 : gap, "");
    }
    slice shown = buf_slice(&line);
    if (sheet->width_max && shown.len > sheet->width_max)
        for (shown.len = sheet->width_max; (shown.ptr[shown.len] & 0xc0) == 0x80;) shown.len--;
    printf("%.*s\n", (int)shown.len, shown.len ? shown.ptr : "");
    buf_free(env, &line);
    return cell;
}

void sheet_show(struct sheet *sheet) {
    size_t widths[COLUMNS_MAX] = {0};
    if (cli_flag(sheet->cli, "json")) return;
    add_titles(sheet);
    const char *first = sheet->cells.data, *end = first + buf_len(&sheet->cells);
    for (const char *cell = first; cell < end;)
        for (size_t i = 0; sheet->columns[i].title; i++, cell += strlen(cell) + 1) {
            assert(i < COLUMNS_MAX);
            widths[i] = MAX(widths[i], MIN(character_count(cell), ALIGNED_MAX));
        }
    for (const char *cell = first; cell < end;) cell = show_row(sheet, widths, cell);
    buf_free(sheet->cli->env, &sheet->cells);
}

bool sheet_end(struct sheet *sheet, bool is_whole) {
    if (is_whole) sheet_show(sheet);
    buf_free(sheet->cli->env, &sheet->cells);
    return is_whole;
}

bool show_list(struct api *api, const struct column *columns, uint64_t count_max) {
    struct sheet sheet = {api->cli, columns};
    return sheet_end(&sheet, api_each(api, count_max, sheet_add, &sheet));
}

bool show_count_of_post(struct api *api, const char *verb) {
    if (!api_call(api, "POST", NO_BODY)) return false;
    uint64_t count = number_at(api->json, verb);
    if (cli_flag(api->cli, "json"))
        show_json(api->json);
    else
        show_line("%s %s message%s", verb, phrase_count(count).text, plural(count));
    return true;
}

void progress_show(struct progress *progress, uint64_t done) {
    uint64_t now_us = monotonic_us();
    if (!progress->began_us) progress->began_us = now_us;
    if (now_us - MAX(progress->began_us, progress->drawn_us) < REDRAW_US) return;
    if (progress->is_hidden || !isatty(STDERR_FILENO)) return;
    struct phrase (*phrase)(uint64_t) = progress->unit ? phrase_count : phrase_bytes;
    uint64_t rate = (uint64_t)((double)done * 1e6 / (double)(now_us - progress->began_us));
    struct phrase whole = progress->total ? phrase_of(" of %s", phrase(progress->total).text) : (struct phrase){""};
    fprintf(stderr, "\r%s %s%s%s%s, %s a second\033[K", progress->verb, phrase(done).text, whole.text,
            progress->unit ? " " : "", progress->unit ? progress->unit : "", phrase(rate).text);
    progress->drawn_us = now_us;
}

void progress_end(struct progress *progress) {
    if (progress->drawn_us) fputs("\r\033[K", stderr);
    progress->drawn_us = 0;
}
