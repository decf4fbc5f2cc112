/* dashboard.c: the files of web/, which cmake/dashboard.cmake has bundled. They are kept, and sent, as gzip. */
#define ZLIB_CONST
#include <assert.h>
#include <zlib.h>

#include "base/binary.h"
#include "http/routes.h"

/* No script, style or request but our own, and no way for a script to turn text into markup. */
#define CONTENT_POLICY                                                                              \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

static void out_inflated(struct writer *out, slice gzip) {
    uint32_t size = __builtin_bswap32((uint32_t)load_be(gzip.ptr + gzip.len - 4, 4)); /* Its last word says. */
    z_stream stream = {.next_in = (const Bytef *)gzip.ptr,
                       .avail_in = (uInt)gzip.len,
                       .next_out = (Bytef *)buf_reserve(out->env, &out->buf, size),
                       .avail_out = size};
    bool is_whole = inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    assert(is_whole);
    buf_commit(&out->buf, (char *)stream.next_out);
    inflateEnd(&stream);
}

static void send_file(struct request *request, const char *content_type, slice gzip) {
    request->asked.content_type = content_type;
    request->asked.shows_nothing_stored = true;
    reply_header(request, "Content-Security-Policy", CONTENT_POLICY);
    if (contains_letters(request_header(request, "accept-encoding"), S("gzip"))) {
        reply_header(request, "Content-Encoding", "gzip");
        out_plain(&request->out, gzip);
    } else {
        out_inflated(&request->out, gzip);
    }
}

/* Embeds a file, and defines the handler on_NAME that sends it. */
#define SERVE(name, file, content_type)                                                                   \
    __asm__(".section .rodata\n"                                                                          \
            "dashboard_" #name ": .incbin \"" DASHBOARD_PATH "/" file ".gz\"\n"                           \
            "dashboard_" #name "_end:\n"                                                                  \
            ".globl dashboard_" #name ", dashboard_" #name "_end\n"                                       \
            ".previous");                                                                                 \
    __attribute__((visibility("hidden"))) extern const char dashboard_##name[], dashboard_##name##_end[]; \
    static void on_##name(struct request *request) {                                                      \
        send_file(request, content_type, slice_between(dashboard_##name, dashboard_##name##_end));        \
    }

SERVE(page, "index.html", "text/html; charset=utf-8")
SERVE(script, "app.js", "text/javascript; charset=utf-8")
SERVE(style, "app.css", "text/css; charset=utf-8")
SERVE(icon, "icon.svg", "image/svg+xml")

const struct route dashboard_routes[] = {
    {"GET /", RIGHT_NONE, on_page, "*"},
    {"GET /app.js", RIGHT_NONE, on_script},
    {"GET /app.css", RIGHT_NONE, on_style},
    {"GET /icon.svg", RIGHT_NONE, on_icon},
    {0},
};
