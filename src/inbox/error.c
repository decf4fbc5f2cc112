/* error.c: each thread's last error. */
#include <stdarg.h>
#include <stdio.h>

#include "inbox/inbox.h"

static _Thread_local char last_error[ERROR_MAX];

const char *weir_inbox_error(void) { return last_error; }

void set_error(const char *format, ...) {
    char text[ERROR_MAX]; /* An argument may be the last error. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

status from_sqlite(weir_inbox *inbox, int code) {
    const char *why = sqlite3_errmsg(inbox->db);
    switch (code) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE: return WEIR_INBOX_OK;
    case SQLITE_BUSY: return FAIL(WEIR_INBOX_BUSY, "another writer held the file for %lu ms", inbox->wait_ms);
    case SQLITE_ERROR:      /* Our own SQL is sound, so the tables are not as we made them. */
    case SQLITE_CONSTRAINT: /* Likewise. */
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB: return FAIL(WEIR_INBOX_DAMAGED, "the file is damaged: %s", why);
    default: return FAIL(WEIR_INBOX_SYSTEM, "%s", why);
    }
}

struct shown show(slice bytes) {
    struct shown shown = {""};
    char *to = shown.text;
    size_t done = 0;
    for (; done < bytes.len && to < shown.text + sizeof shown.text - sizeof "\\x00..."; done++) {
        unsigned char byte = (unsigned char)bytes.ptr[done];
        to += sprintf(to, byte >= ' ' && byte <= '~' && byte != '\\' ? "%c" : "\\x%02x", byte);
    }
    if (done < bytes.len) memcpy(to, "...", sizeof "...");
    return shown;
}
