/* request.h: an HTTP connection with the request that it is serving, and the routes that serve them.
 *
 * A handler writes to `out` and returns. That sends a 200 with JSON, or a 204 if it wrote nothing, once all that has
 * been recorded is committed. A handler that cannot finish yields or waits instead, and is called afresh later: the
 * names are resolved again, and only `out` and request_state are as it left them. */
#pragma once

#include <http_parser.h>

#include "core/routing/exchange.h"
#include "core/waiting.h"
#include "http/form.h"
#include "http/http.h"
#include "http/writer.h"
#include "protocol/visitor.h"

struct request;

enum right { RIGHT_NONE, RIGHT_READ, RIGHT_WRITE, RIGHT_CONFIGURE, RIGHT_ADMIN };

enum route_flag {
    ADDS = 1,                 /* To what is stored, so it is refused while the disk or memory is full. */
    MAY_BE_NEW = 2,           /* What the path names last need not exist. */
    OPENS_SPACE = 4,          /* The namespace is made if need be. */
    TAKES_MESSAGES = 8,       /* Its body may be as large as http.max_body, not just FORM_MAX. */
    IN_ANY_SPACE = 16,        /* The namespace need not exist; then nothing is looked up. */
    ANY_RIGHT = 1 << 8,       /* On its name will do. */
    CHECKS_ITS_FORM = 1 << 9, /* The operation checks the rights, since they depend on the body. */
};

/* In a path, {topic}, {exchange} and {subscription} are looked up, as are {namespace}, {vhost} and {tenant}/{local},
 * which stand in for the parameter `namespace`. Any other {word} is one segment, and {word...} is all the rest. */
struct route {        // NOLINT(clang-analyzer-optin.performance.Padding): in the order in which a row reads best
    const char *line; /* Such as "GET /v1/topics/{topic}". A table ends with a row that has none. */
    enum right right;
    void (*handle)(struct request *request);
    const char *parameters; /* Those of the query that it takes, parted by spaces; "*" for any. */
    unsigned flags;
};

enum { FORM_MAX = 1 << 20, NAMES_MAX = 4 };

struct pair {
    slice name, value;
};

/* What lasts as long as one request. */
struct asked {
    struct buf head; /* The target, then each header's name and value, all parted by NULs. */
    struct buf body;
    bool in_value, has_head, complete, keeps_alive;
    struct arena arena;
    slice path;       /* As it came. */
    struct buf query; /* Of struct pair, decoded. */
    const struct route *route;
    struct pair captures[NAMES_MAX + 2];
    json_t *json;
    struct fault fault;
    bool is_done; /* The change is made, and it only waits. */
    void *state;
    void (*clean_up)(struct request *request, void *state);

    enum http_status status;  /* 0 for the default. */
    const char *content_type; /* NULL for JSON. */
    struct buf headers;       /* More of the reply's. */
    uint64_t published;       /* So far, which an error must tell. */
    slice author;             /* Of a change that is to be logged. */
    bool awaits_login, is_being_served, is_let_finish;
    bool failed, streaming, waits, shows_nothing_stored;
};

struct request {
    struct visitor visitor;
    struct http *http;
    struct env *env;
    http_parser parser;
    struct asked asked;
    slice unread; /* For a handler that neither yields nor waits: what came after the request. */
    struct writer out;
    struct waiter waiter;
    struct timer deadline;
    struct buf authorization; /* The header by which it is logged in. */

    /* Resolved before each call of the handler. */
    slice space_name, names[NAMES_MAX]; /* The path's other names, in order. */
    struct namespace *space;
    struct topic *topic;
    struct exchange *exchange;
    struct subscription *subscription;
};

static inline struct broker *request_broker(const struct request *request) { return request->visitor.broker; }

static inline struct login *request_login(struct request *request) { return &request->visitor.pass.login; }

/* access.c */
bool request_log_in(struct request *request); /* Once it has a route. If false, call it again when it resumes. */
bool request_outlives_eviction(struct conn *conn, const char *why);
bool request_is_allowed(struct request *request, const struct pair *capture); /* The first after the namespace's. */
bool check_right_on_all(struct request *request, unsigned want);              /* Names of its namespace. */
bool request_may_list(struct request *request, const struct namespace *space, const struct map *map,
                      const struct map_node *node);
void request_note_author(struct request *request); /* Before its handler, which may remove the user. */
void request_log_change(struct request *request);

/* connection.c */
slice request_header(const struct request *request, const char *lowercase_name); /* A NULL pointer if it is absent. */
slice request_basic_login(struct request *request);                              /* USER:PASSWORD, or empty. */
/* Zeroed at first, and the same at each call for this request. `clean_up` may be NULL. */
void *request_state(struct request *request, size_t size, void (*clean_up)(struct request *, void *state));
void request_yield(struct request *request); /* The others get a turn first. */
void request_wait(struct request *request, uint64_t until_ms);
void request_wait_for_topic(struct request *request, slice name, uint64_t want, uint64_t until_ms); /* Or till then. */
bool request_read(struct request *request, enum read_result result); /* If false, return. */

/* reply.c. The first failure is the reply. It returns false. */
bool request_fail(struct request *request, enum http_status status, const char *format, ...) PRINTF_LIKE(3);
void reply_header(struct request *request, const char *name, const char *format, ...) PRINTF_LIKE(3);
void reply_part(struct request *request); /* Sends `out` as a chunk; the status and headers go with the first. */
void reply_part_after(struct request *request, uint64_t batch); /* It shows nothing later than that. */
void reply_finish(struct request *request);

/* query.c. A bad value fails the request; read all, then look at request_is_sound. */
void query_parse(struct request *request, slice query);
slice percent_decode(struct request *request, slice text, bool plus_is_space);
slice query_text(const struct request *request, const char *name); /* A NULL pointer if it is absent. */
uint64_t query_number(struct request *request, const char *name, uint64_t fallback, uint64_t lowest, uint64_t highest);
unsigned query_choice(struct request *request, const char *name, const char *words); /* Its place; by default 0. */
bool query_flag(struct request *request, const char *name);
struct form request_form(struct request *request); /* The body; an empty one is {}. */
struct form request_form_of(struct request *request, json_t *json);
bool request_is_sound(struct request *request); /* Also fails it for what is wrong in a form. */

/* router.c */
void route_request(struct request *request); /* Once its head has come. Sets `route`, or fails. */
bool resolve_names(struct request *request);
bool open_space(struct request *request); /* The one called space_name. */

/* guard.c */
bool guard_request(struct request *request);
