/* query.c: what a request says beside its path. */
#include <ctype.h>
#include <inttypes.h>

#include "base/number.h"
#include "http/request.h"

enum { PARAMETERS_MAX = 256 };

static int hex_value(char digit) { return digit <= '9' ? digit - '0' : ascii_lower(digit) - 'a' + 10; }

slice percent_decode(struct request *request, slice text, bool plus_is_space) {
    if (!memchr(text.ptr, '%', text.len) && !memchr(text.ptr, '+', text.len)) return text;
    char *decoded = arena_alloc(&request->asked.arena, text.len), *to = decoded;
    for (const char *at = text.ptr, *end = at + text.len; at < end; at++) {
        if (*at != '%') {
            *to++ = (char)(*at == '+' && plus_is_space ? ' ' : *at);
        } else if (end - at > 2 && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *to++ = (char)(hex_value(at[1]) << 4 | hex_value(at[2]));
            at += 2;
        } else {
            request_fail(request, HTTP_STATUS_BAD_REQUEST, "'%.*s' has a stray %%; write it as %%25", SHOWN(text));
        }
    }
    return slice_between(decoded, to);
}

void query_parse(struct request *request, slice query) {
    for (size_t count = 0; query.len > 0; count++) {
        slice value = take_part(&query, '&'), name = take_part(&value, '=');
        if (count == PARAMETERS_MAX &&
            !request_fail(request, HTTP_STATUS_BAD_REQUEST, "a query may have %d parameters", PARAMETERS_MAX))
            return;
        if (name.len > 0)
            BUF_PUSH(request->env, &request->asked.query, struct pair,
                     {percent_decode(request, name, true), percent_decode(request, value, true)});
    }
}

slice query_text(const struct request *request, const char *name) {
    const struct pair *pairs = BUF_ITEMS(&request->asked.query, struct pair);
    for (size_t i = 0; i < BUF_COUNT(&request->asked.query, struct pair); i++)
        if (slice_equal(pairs[i].name, slice_of(name))) return pairs[i].value;
    return (slice){0};
}

uint64_t query_number(struct request *request, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest) {
    slice text = query_text(request, name);
    uint64_t number;
    if (!text.ptr) return fallback;
    if (parse_u64(text, &number) && number >= lowest && number <= highest) return number;
    request_fail(request, HTTP_STATUS_BAD_REQUEST,
                 "'%s' must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%.*s'", name, lowest, highest,
                 SHOWN(text));
    return fallback;
}

unsigned query_choice(struct request *request, const char *name, const char *words) {
    slice text = query_text(request, name), rest = slice_of(words);
    for (unsigned place = 0; text.ptr && rest.len > 0; place++)
        if (slice_equal(take_part(&rest, ' '), text)) return place;
    if (text.ptr)
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "'%s' cannot be '%.*s'; it is one of: %s", name, SHOWN(text),
                     words);
    return 0;
}

bool query_flag(struct request *request, const char *name) { return query_choice(request, name, "false true"); }

struct form request_form_of(struct request *request, json_t *json) {
    return (struct form){json, &request->asked.arena, &request->asked.fault, request_login(request)};
}

struct form request_form(struct request *request) {
    struct asked *asked = &request->asked;
    if (!asked->json)
        asked->json = buf_len(&asked->body) ? parse_json(buf_slice(&asked->body), &asked->fault) : json_object();
    return request_form_of(request, asked->json);
}

bool request_is_sound(struct request *request) {
    if (request->asked.fault.text[0]) request_fail(request, HTTP_STATUS_BAD_REQUEST, "%s", request->asked.fault.text);
    return !request->asked.failed;
}
