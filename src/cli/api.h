/* api.h: a client of the broker's HTTP API, over one connection. A request is begun with api_at, given its query, and
 * sent. Whatever goes wrong on the way makes the sending return false, with the cause in the subcommand's fault. */
#pragma once

#include "cli/cli.h"
#include "http/form.h"

#define NO_BODY ((slice){0})

/* Parts that are absent are NULL, or 0. The path starts with a slash. */
struct url {
    const char *scheme, *user, *password, *host, *path;
    long port;
};

struct api {
    struct cli *cli;
    struct url url;
    const char *address; /* For messages: it holds no login. */
    long patience_ms;    /* For each whole request. By default there is no limit. */

    /* The latest reply, until the next request is sent. */
    long status; /* 0 if none came. */
    struct buf reply;
    json_t *json; /* After api_call, and after a refusal. NULL if it has no body. */
};

/* Each %s in `path` is a name, and is percent-encoded. api_at adds the namespace; the other is for routes without. */
struct api *api_at(struct cli *cli, const char *path, ...) PRINTF_LIKE(2);
struct api *api_at_broker(struct cli *cli, const char *path, ...) PRINTF_LIKE(2);
void api_query(struct api *api, const char *name, const char *value); /* Nothing, for NULL. */
void api_query_number(struct api *api, const char *name, uint64_t value);

/* A request may be sent more than once. */
bool api_send(struct api *api, const char *method, slice body);        /* Leaves the reply as it came. */
bool api_call(struct api *api, const char *method, slice body);        /* Also parses it. */
bool api_call_with(struct api *api, const char *method, json_t *body); /* Takes the reference to `body`. */
const char *api_header(struct api *api, const char *name);             /* Of the reply; "" if it is absent. */

/* GETs. A callback that returns false ends them, and so fails them unless it leaves the fault empty. */
bool api_stream(struct api *api, bool (*take)(void *context, slice bytes), void *context);
bool api_each(struct api *api, uint64_t count_max, bool (*visit)(void *context, json_t *item), void *context);

/* It lasts until api_close. Text that is no URL has no host; false means that libcurl is missing. */
bool url_parse(struct cli *cli, const char *text, struct url *url);

void api_close(struct cli *cli);

/* `path` is such as "memory.used_bytes". What is absent is NULL, "" or 0. */
json_t *json_at(json_t *object, const char *path);
const char *text_at(json_t *object, const char *path);
uint64_t number_at(json_t *object, const char *path);
