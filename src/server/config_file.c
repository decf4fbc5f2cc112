/* config_file.c: the INI file. `[section]` and `key = value` make the same SECTION.KEY as --set does. */
#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "server/config.h"
#include "server/secrets.h"

enum { LINE_MAX_BYTES = 4096, SECTION_MAX_BYTES = 49 /* inih would cut a longer one short. */ };

struct reading {
    struct config *config;
    FILE *file;
    int line;
    struct buf seen; /* Each setting so far, as "name\0value\0". */
    struct fault fault;
    int failed_line;
};

static bool note_failure(struct reading *reading, bool succeeded) {
    if (!succeeded) reading->failed_line = reading->line;
    return succeeded;
}

static bool check_line(struct reading *reading, const char *line, size_t len) {
    const char *section = strchr(line, '['), *section_end = strrchr(line, ']');
    if (strlen(line) < len) return fail(&reading->fault, "it has a zero byte; save the file as UTF-8, not UTF-16");
    if (len >= LINE_MAX_BYTES - 1) return fail(&reading->fault, "a line may take %d bytes", LINE_MAX_BYTES - 2);
    if (memchr(line, '\r', len - MIN(len, 2)))
        return fail(&reading->fault, "lines must end in LF or CRLF, not in CR alone");
    if (!section || section != line + strspn(line, " \t\xef\xbb\xbf") || !section_end) return true;
    if (section_end != strchr(section, ']')) return fail(&reading->fault, "a section name cannot hold ']'");
    return section_end - section - 1 <= SECTION_MAX_BYTES ||
           fail(&reading->fault, "a section name may take %d bytes", SECTION_MAX_BYTES);
}

/* Without its indent, or inih would take the line for more of the value before it. */
static char *read_line(char *to, int size, void *context) {
    struct reading *reading = context;
    char *line = NULL;
    ssize_t len = reading->failed_line ? -1 : getline(&line, &(size_t){0}, reading->file);
    reading->line++;
    bool sound = len >= 0 && note_failure(reading, check_line(reading, line, (size_t)len));
    if (sound) snprintf(to, (size_t)size, "%s", line + strspn(line, " \t"));
    free(line);
    return sound ? to : NULL;
}

/* Without its quotes, or a `#` comment after it. */
static slice bare_value(const char *value) {
    const char *closing = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL,
               *end = closing ? closing + 1 : value;
    while (*end && !(*end == '#' && (end == value || isspace((unsigned char)end[-1])))) end++;
    slice bare = without_white_space(slice_between(value, end));
    return closing && closing + 1 == value + bare.len ? slice_between(value + 1, closing) : bare;
}

/* Letter case matters only between the first dot and the last, where a pattern is. */
static bool is_same_setting(const char *name, const char *other) {
    const char *first = strchr(name, '.');
    return strcasecmp(name, other) == 0 &&
           (!first || memcmp(first, other + (first - name), (size_t)(strrchr(name, '.') - first)) == 0);
}

static bool check_repeat(struct reading *reading, const char *name, const char *value) {
    slice seen = buf_slice(&reading->seen);
    for (const char *at = seen.ptr; at != name;) {
        const char *earlier = at + strlen(at) + 1;
        if (is_same_setting(at, name) && strcmp(earlier, value) != 0)
            return setting_is_secret(slice_of(name))
                       ? fail(&reading->fault, "%s is set twice", name)
                       : fail(&reading->fault, "%s is set twice, to '%s' and to '%s'", name, earlier, value);
        at = earlier + strlen(earlier) + 1;
    }
    return true;
}

static int on_setting(void *context, const char *section, const char *key, const char *raw_value) {
    struct reading *reading = context;
    slice title = without_white_space(slice_of(section)), value = bare_value(raw_value);
    size_t at = buf_len(&reading->seen);
    buf_printf(reading->config->env, &reading->seen, "%.*s%s%s%c%.*s%c", (int)title.len, title.ptr,
               title.len ? "." : "", key, 0, (int)value.len, value.ptr, 0);
    const char *name = buf_slice(&reading->seen).ptr + at;
    return note_failure(reading, check_repeat(reading, name, name + strlen(name) + 1) &&
                                     config_set(reading->config, slice_of(name), value, &reading->fault));
}

bool config_read(struct config *config, const char *path, struct fault *fault) {
    struct reading reading = {.config = config, .file = fopen(path, "re")};
    if (!reading.file) return fail(fault, "cannot read %s: %s", path, strerror(errno));
    ini_max_line = LINE_MAX_BYTES;
    int bad_line = ini_parse_stream(read_line, &reading, on_setting, &reading),
        error = ferror(reading.file) ? errno : 0;
    fclose(reading.file);
    buf_free(config->env, &reading.seen);
    if (error) return fail(fault, "cannot read %s: %s", path, strerror(error));
    if (bad_line && bad_line != reading.failed_line)
        return fail(fault, "%s, line %d: expected [section] or key = value", path, bad_line);
    return !reading.failed_line || fail(fault, "%s, line %d: %s", path, reading.failed_line, reading.fault.text);
}
