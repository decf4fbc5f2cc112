#include "cli/api.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/version.h"

/* libcurl brings some thirty libraries with it, which would add nearly 4 MiB to an idle `weir serve`. So it is loaded
 * by the first request, not linked. */
#define CURL_LIBRARY "libcurl.so.4"
/* clang-format off */
#define CURL_CALLS(X)                                                                                           \
    X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_header) X(easy_strerror) X(easy_cleanup) \
    X(slist_append) X(slist_free_all) X(url) X(url_set) X(url_get) X(url_cleanup) X(free) X(global_cleanup)
/* clang-format on */
#define DECLARE(name) __typeof__(curl_##name) *name;
#define LOAD(name) &&(*(void **)&client->curl.name = dlsym(library, "curl_" #name))
#define SET(client, option, value) (client)->curl.easy_setopt((client)->handle, CURLOPT_##option, value)

enum { CONNECT_MS = 10000, PROBE_AFTER_S = 10, TRANSFER_BYTES = 512 << 10 };
enum { PAGE_MIN = 1000, PAGE_MAX = 100000, PAGES_WANTED = 32 };

struct client {
    struct api api;
    struct {
        CURL_CALLS(DECLARE)
    } curl;
    CURL *handle;
    bool is_ready;
    struct curl_slist *headers;
    struct arena parts;         /* Of URLs. */
    struct buf address, target; /* The target starts with the address. */
    bool (*take)(void *context, slice bytes);
    void *context;
    char error[CURL_ERROR_SIZE];
};

static struct client *client_of(struct api *api) { return CONTAINER_OF(api, struct client, api); }

static const char *setting(const struct cli *cli, const char *option, const char *variable) {
    const char *given = option ? cli_text(cli, option) : NULL, *inherited = getenv(variable);
    return given ? given : inherited && *inherited ? inherited : NULL;
}

static size_t on_bytes(char *bytes, size_t one, size_t len, void *context) {
    struct client *client = context;
    client->curl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &client->api.status);
    if (client->take && client->api.status < 300) return client->take(client->context, (slice){bytes, len}) ? len : 0;
    buf_add(client->api.cli->env, &client->api.reply, (slice){bytes, one * len});
    return len;
}

static bool is_loopback(const char *host) {
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* Any protocol takes a token for a password, so the address keeps it as one. */
static void set_login(struct client *client) {
    struct url *url = &client->api.url;
    const char *token = setting(client->api.cli, NULL, "WEIR_TOKEN");
    if (url->user) {
        SET(client, USERNAME, url->user);
        SET(client, PASSWORD, url->password ? url->password : "");
    } else if (token) {
        url->password = arena_join(&client->parts, (slice[]){{token, strcspn(token, "\r\n")}, S("\0")}, 2).ptr;
        SET(client, HTTPAUTH, CURLAUTH_BEARER);
        SET(client, XOAUTH2_BEARER, url->password);
    }
}

static struct client *load(struct cli *cli) {
    if (cli->api) return client_of(cli->api);
    struct client *client = mem_alloc(cli->env, sizeof *client);
    *client = (struct client){{cli, .address = ""}, .parts = {cli->env}};
    cli->api = &client->api;
    void *library = dlopen(CURL_LIBRARY, RTLD_LAZY);
    if (!(library CURL_CALLS(LOAD)))
        fail(&cli->fault, "this command needs libcurl: %s", dlerror());
    else if (!(client->handle = client->curl.easy_init()))
        fail(&cli->fault, "libcurl cannot start");
    return client;
}

static const char *url_part(struct client *client, CURLU *url, CURLUPart which, unsigned flags) {
    char *part = NULL;
    if (client->curl.url_get(url, which, &part, flags) != CURLUE_OK) return NULL;
    const char *kept = arena_join(&client->parts, &(slice){part, strlen(part) + 1}, 1).ptr;
    client->curl.free(part);
    return kept;
}

bool url_parse(struct cli *cli, const char *text, struct url *url) {
    struct client *client = load(cli);
    if (!client->handle) return false;
    CURLU *parsed = client->curl.url();
    client->curl.url_set(parsed, CURLUPART_URL, text, CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME);
    const char *port = url_part(client, parsed, CURLUPART_PORT, 0);
    *url = (struct url){.scheme = url_part(client, parsed, CURLUPART_SCHEME, 0),
                        .user = url_part(client, parsed, CURLUPART_USER, CURLU_URLDECODE),
                        .password = url_part(client, parsed, CURLUPART_PASSWORD, CURLU_URLDECODE),
                        .host = url_part(client, parsed, CURLUPART_HOST, 0),
                        .path = url_part(client, parsed, CURLUPART_PATH, 0),
                        .port = port ? strtol(port, NULL, 10) : 0};
    client->curl.url_cleanup(parsed);
    return true;
}

static bool set_address(struct client *client, const char *text) {
    struct cli *cli = client->api.cli;
    struct url *url = &client->api.url;
    if (!url_parse(cli, text, url) || !url->scheme || !url->host || !url->path ||
        !words_include("http https", slice_of(url->scheme)))
        return cli_misuse(cli, "--url must be the broker's HTTP address, such as http://127.0.0.1:8080");
    slice path = slice_of(url->path);
    buf_printf(cli->env, &client->address, "%s://%s", url->scheme, url->host);
    if (url->port) buf_printf(cli->env, &client->address, ":%ld", url->port);
    buf_printf(cli->env, &client->address, "%.*s", (int)path.len - (path.ptr[path.len - 1] == '/'), path.ptr);
    client->api.address = client->address.data;
    set_login(client);
    if (is_loopback(url->host)) SET(client, PROXY, "");
    return true;
}

static bool prepare(struct client *client) {
    struct cli *cli = client->api.cli;
    const char *url = setting(cli, "url", "WEIR_URL"), *ca_file = setting(cli, "ca-file", "WEIR_CA_FILE");
    client->headers = client->curl.slist_append(client->curl.slist_append(NULL, "Expect:"), "Content-Type:");
    SET(client, HTTPHEADER, client->headers);
    SET(client, USERAGENT, "weir/" WEIR_VERSION);
    SET(client, ERRORBUFFER, client->error);
    SET(client, WRITEFUNCTION, on_bytes);
    SET(client, WRITEDATA, client);
    SET(client, PATH_AS_IS, 1L); /* A topic may be called "..". */
    SET(client, NOSIGNAL, 1L);
    SET(client, CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    SET(client, TCP_KEEPALIVE, 1L);
    SET(client, TCP_KEEPIDLE, (long)PROBE_AFTER_S);
    SET(client, TCP_KEEPINTVL, (long)PROBE_AFTER_S);
    SET(client, BUFFERSIZE, (long)TRANSFER_BYTES);
    SET(client, UPLOAD_BUFFERSIZE, (long)TRANSFER_BYTES);
    if (ca_file) SET(client, CAINFO, ca_file);
    if (ca_file) SET(client, CAPATH, NULL);
    return set_address(client, url ? url : "http://127.0.0.1:8080");
}

static void add_encoded(struct client *client, const char *text) {
    for (; *text; text++) {
        bool is_plain = isalnum((uint8_t)*text) || strchr("-._~", *text);
        buf_printf(client->api.cli->env, &client->target, is_plain ? "%c" : "%%%02X", (uint8_t)*text);
    }
}

static struct api *begin(struct cli *cli, const char *path, va_list names) {
    struct client *client = load(cli);
    if (client->handle && !client->headers) client->is_ready = prepare(client);
    buf_clear(&client->target);
    buf_add(cli->env, &client->target, buf_slice(&client->address));
    for (const char *gap; (gap = strstr(path, "%s")); path = gap + 2) {
        const char *name = va_arg(names, const char *);
        if (!*name) client->is_ready = cli_misuse(cli, "a name cannot be empty");
        buf_add(cli->env, &client->target, slice_between(path, gap));
        add_encoded(client, name);
    }
    buf_printf(cli->env, &client->target, "%s", path);
    return cli->api;
}

struct api *api_at(struct cli *cli, const char *path, ...) {
    va_list names;
    va_start(names, path);
    struct api *api = begin(cli, path, names);
    va_end(names);
    api_query(api, "namespace", setting(cli, "namespace", "WEIR_NAMESPACE"));
    return api;
}

struct api *api_at_broker(struct cli *cli, const char *path, ...) {
    va_list names;
    va_start(names, path);
    struct api *api = begin(cli, path, names);
    va_end(names);
    return api;
}

void api_query(struct api *api, const char *name, const char *value) {
    struct client *client = client_of(api);
    if (!value) return;
    buf_printf(api->cli->env, &client->target, "%c%s=", strchr(client->target.data, '?') ? '&' : '?', name);
    add_encoded(client, value);
}

void api_query_number(struct api *api, const char *name, uint64_t value) {
    api_query(api, name, "");
    buf_printf(api->cli->env, &client_of(api)->target, "%" PRIu64, value);
}

static json_t *parse_reply(const struct api *api) {
    return buf_len(&api->reply) ? json_loadb(api->reply.data, buf_len(&api->reply), JSON_ALLOW_NUL, NULL) : NULL;
}

static bool explain_refusal(struct api *api) {
    json_decref(api->json);
    api->json = parse_reply(api);
    const char *message = text_at(api->json, "message");
    if (*message) return fail(&api->cli->fault, "%s", message);
    return fail(&api->cli->fault, "%s answered with status %ld, and not as weir does; check --url", api->address,
                api->status);
}

static bool explain_failure(struct client *client, CURLcode code) {
    struct api *api = &client->api;
    const char *cause = client->error[0] ? client->error : client->curl.easy_strerror(code);
    api->status = 0;
    if (code == CURLE_COULDNT_CONNECT)
        return fail(&api->cli->fault, "no broker answers at %s; start one with `weir serve`, or give --url",
                    api->address);
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
        return fail(&api->cli->fault, "%s does not speak HTTP; --url is the broker's HTTP address", api->address);
    return fail(&api->cli->fault, "%s: %s%s", api->address, cause,
                code == CURLE_PEER_FAILED_VERIFICATION ? "; --ca-file names the certificates to trust" : "");
}

bool api_send(struct api *api, const char *method, slice body) {
    struct client *client = client_of(api);
    json_decref(api->json);
    api->json = NULL;
    api->status = 0;
    buf_clear(&api->reply);
    if (!client->is_ready || api->cli->is_misused) return false;
    api->cli->fault.text[0] = '\0';
    SET(client, URL, client->target.data);
    SET(client, TIMEOUT_MS, api->patience_ms);
    SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
    SET(client, POSTFIELDS, body.len ? body.ptr : "");
    if (strcmp(method, "GET") == 0) SET(client, HTTPGET, 1L);
    SET(client, CUSTOMREQUEST, method);
    CURLcode code = client->curl.easy_perform(client->handle);
    if (code == CURLE_WRITE_ERROR) return !api->cli->fault.text[0];
    if (code != CURLE_OK) return explain_failure(client, code);
    client->curl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &api->status);
    return api->status < 300 || explain_refusal(api);
}

bool api_call(struct api *api, const char *method, slice body) {
    if (!api_send(api, method, body)) return false;
    api->json = parse_reply(api);
    return api->json || buf_len(&api->reply) == 0 || explain_refusal(api);
}

bool api_call_with(struct api *api, const char *method, json_t *body) {
    char *text = json_dumps(body, JSON_COMPACT);
    bool done = text ? api_call(api, method, slice_of(text)) : fail(&api->cli->fault, "all text must be UTF-8");
    free(text);
    json_decref(body);
    return done;
}

const char *api_header(struct api *api, const char *name) {
    struct client *client = client_of(api);
    struct curl_header *header;
    return client->curl.easy_header(client->handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                                     : "";
}

bool api_stream(struct api *api, bool (*take)(void *context, slice bytes), void *context) {
    struct client *client = client_of(api);
    client->take = take;
    client->context = context;
    bool done = api_send(api, "GET", NO_BODY);
    client->take = NULL;
    return done;
}

/* The broker goes through all of a list for each page, so a longer list gets larger pages, and not more of them. */
static uint64_t page_size_after(json_t *page) {
    uint64_t share = number_at(page, "total") / PAGES_WANTED;
    return MIN(MAX(share, (uint64_t)PAGE_MIN), (uint64_t)PAGE_MAX);
}

/* `visit` may make requests of its own. */
bool api_each(struct api *api, uint64_t count_max, bool (*visit)(void *context, json_t *item), void *context) {
    struct client *client = client_of(api);
    struct env *env = api->cli->env;
    slice target = mem_copy(env, buf_slice(&client->target));
    json_t *page = NULL, *item;
    size_t i;
    bool goes_on = true;
    while (goes_on && count_max > 0 && (!page || *text_at(page, "next"))) {
        buf_clear(&client->target);
        buf_printf(env, &client->target, "%.*s", (int)target.len, target.ptr);
        uint64_t limit = page_size_after(page);
        api_query_number(api, "limit", MIN(count_max, limit));
        if (page) api_query(api, "cursor", text_at(page, "next"));
        json_decref(page);
        goes_on = api_call(api, "GET", NO_BODY) && (json_at(api->json, "items") || explain_refusal(api));
        page = json_incref(api->json);
        json_array_foreach (json_at(page, "items"), i, item)
            if (goes_on && count_max > 0) {
                count_max--;
                goes_on = visit(context, item);
            }
    }
    json_decref(page);
    mem_free(env, target.ptr);
    return !api->cli->fault.text[0];
}

void api_close(struct cli *cli) {
    if (!cli->api) return;
    struct client *client = client_of(cli->api);
    if (client->handle) {
        client->curl.easy_cleanup(client->handle);
        client->curl.slist_free_all(client->headers);
        client->curl.global_cleanup();
    }
    json_decref(cli->api->json);
    buf_free(cli->env, &cli->api->reply);
    arena_free(&client->parts);
    buf_free(cli->env, &client->address);
    buf_free(cli->env, &client->target);
    mem_free(cli->env, client);
    cli->api = NULL;
}

json_t *json_at(json_t *object, const char *path) {
    for (slice rest = slice_of(path); rest.len > 0;) {
        slice name = take_part(&rest, '.');
        object = json_object_getn(object, name.ptr, name.len);
    }
    return object;
}

const char *text_at(json_t *object, const char *path) {
    const char *text = json_string_value(json_at(object, path));
    return text ? text : "";
}

uint64_t number_at(json_t *object, const char *path) { return (uint64_t)json_integer_value(json_at(object, path)); }
