/* import_redis.c: copies streams from a running Redis, through weir's own Redis port. A stream's groups are read before
 * its entries, and their pending lists last, so what consumers do meanwhile can repeat a delivery but not lose one. */
#include <stdio.h>

#include "cli/import.h"
#include "cli/redis_peer.h"

enum { FIRST_PAGE = 16, PAGE_ENTRIES = 4096, PAGE_BYTES = 2 << 20, HTTP_PORT = 8080 };

struct copy {
    struct cli *cli;
    struct redis_peer from, to;
    slice key;
    json_t *seen; /* Keys: a scan may give one twice. */
    json_t *skipped;
    struct counts {
        json_int_t streams, entries, groups, pending;
    } counts;
    size_t clashes;
    struct progress progress;
};

static void skip(struct copy *copy, const char *section, slice name, json_t *reason) {
    json_t *shown = json_stringn(name.ptr, name.len);
    json_array_append_new(copy->skipped, json_pack("{ss so so}", "section", section, "name",
                                                   shown ? shown : json_string("(not UTF-8)"), "reason", reason));
}

struct start {
    char text[48]; /* Of a range. */
};

static struct start start_after(const redisReply *page) {
    struct start start;
    slice id = redis_text(redis_item(redis_item(page, page->elements - 1), 0));
    snprintf(start.text, sizeof start.text, "(%.*s", (int)MIN(id.len, sizeof start.text - 2), id.ptr);
    return start;
}

/* Returns about how many bytes it took. */
static size_t add_entry(struct copy *copy, const redisReply *entry, struct buf *words) {
    const redisReply *fields = redis_item(entry, 1);
    slice head[] = {S("XADD"), copy->key, redis_text(redis_item(entry, 0))};
    size_t bytes = sizeof head;
    buf_clear(words);
    buf_add(copy->cli->env, words, (slice){(const char *)head, sizeof head});
    for (size_t i = 0; i < fields->elements; i++) {
        BUF_PUSH(copy->cli->env, words, slice, redis_text(fields->element[i]));
        bytes += fields->element[i]->len;
    }
    redis_tell_words(&copy->to, BUF_ITEMS(words, slice), BUF_COUNT(words, slice));
    return bytes;
}

static bool copy_entries(struct copy *copy, slice last_id) {
    struct start start = {"-"};
    struct buf words = {0};
    bool done = true, has_more = true;
    for (int count = FIRST_PAGE; done && has_more;) {
        redisReply *page =
            redis_ask(&copy->from, "XRANGE %b %s %b COUNT %d", WORD(copy->key), start.text, WORD(last_id), count);
        size_t bytes = 1, got = page ? page->elements : 0;
        for (size_t i = 0; i < got; i++) bytes += add_entry(copy, page->element[i], &words);
        if (got > 0) start = start_after(page);
        has_more = got == (size_t)count && !slice_equal(slice_of(start.text + 1), last_id);
        count = (int)MIN(got * PAGE_BYTES / bytes + 1, PAGE_ENTRIES);
        done = page && redis_settle(&copy->to, NULL) && cli_may_go_on(copy->cli);
        progress_show(&copy->progress, (uint64_t)(copy->counts.entries += (json_int_t)got));
        freeReplyObject(page);
    }
    buf_free(copy->cli->env, &words);
    return done;
}

/* A row is the id, the consumer, the idle time and the deliveries. One that XNACK released has no consumer. */
static void add_pending(struct copy *copy, slice group, const redisReply *row) {
    slice id = redis_text(redis_item(row, 0)), consumer = redis_text(redis_item(row, 1));
    long long idle_ms = redis_item(row, 2)->integer, deliveries = redis_item(row, 3)->integer;
    if (idle_ms < 0)
        redis_tell(&copy->to, "XNACK %b %b FAIL IDS 1 %b RETRYCOUNT %lld FORCE", WORD(copy->key), WORD(group), WORD(id),
                   deliveries);
    else
        redis_tell(&copy->to, "XCLAIM %b %b %b 0 %b IDLE %lld RETRYCOUNT %lld FORCE JUSTID", WORD(copy->key),
                   WORD(group), WORD(consumer), WORD(id), idle_ms, deliveries);
}

static bool copy_pending(struct copy *copy, slice group, slice last_id) {
    struct start start = {"-"};
    uint64_t orphans = 0;
    bool done = true;
    for (size_t got = PAGE_ENTRIES; done && got == PAGE_ENTRIES;) {
        redisReply *page = redis_ask(&copy->from, "XPENDING %b %b %s %b %d", WORD(copy->key), WORD(group), start.text,
                                     WORD(last_id), PAGE_ENTRIES);
        got = page ? page->elements : 0;
        for (size_t i = 0; i < got; i++) add_pending(copy, group, page->element[i]);
        if (got > 0) start = start_after(page);
        done = page && redis_settle(&copy->to, &orphans) && cli_may_go_on(copy->cli);
        copy->counts.pending += (json_int_t)got;
        freeReplyObject(page);
    }
    copy->counts.pending -= (json_int_t)orphans;
    if (orphans)
        skip(copy, "pending", copy->key,
             json_sprintf("%s whose messages had been deleted", phrase_count(orphans).text));
    return done;
}

static bool copy_group(struct copy *copy, const redisReply *group) {
    slice name = redis_text(redis_field(group, "name")), last_id = redis_text(redis_field(group, "last-delivered-id"));
    const redisReply *read = redis_field(group, "entries-read");
    redisReply *consumers = redis_ask(&copy->from, "XINFO CONSUMERS %b %b", WORD(copy->key), WORD(name));
    if (!consumers) return false;
    redis_tell(&copy->to, "XGROUP CREATE %b %b %b ENTRIESREAD %lld", WORD(copy->key), WORD(name), WORD(last_id),
               read->type == REDIS_REPLY_INTEGER ? read->integer : -1);
    for (size_t i = 0; i < consumers->elements; i++) {
        slice consumer = redis_text(redis_field(consumers->element[i], "name"));
        redis_tell(&copy->to, "XGROUP CREATECONSUMER %b %b %b", WORD(copy->key), WORD(name), WORD(consumer));
    }
    freeReplyObject(consumers);
    copy->counts.groups++;
    return redis_settle(&copy->to, NULL) && copy_pending(copy, name, last_id);
}

static bool copy_counters(struct copy *copy, const redisReply *stream) {
    slice last_id = redis_text(redis_field(stream, "last-generated-id")),
          deleted = redis_text(redis_field(stream, "max-deleted-entry-id"));
    if (deleted.ptr)
        redis_tell(&copy->to, "XSETID %b %b ENTRIESADDED %lld MAXDELETEDID %b", WORD(copy->key), WORD(last_id),
                   redis_field(stream, "entries-added")->integer, WORD(deleted));
    else
        redis_tell(&copy->to, "XSETID %b %b", WORD(copy->key), WORD(last_id));
    return redis_settle(&copy->to, NULL);
}

static bool copy_expiry(struct copy *copy) {
    redisReply *left_ms = redis_ask(&copy->from, "PTTL %b", WORD(copy->key));
    if (left_ms && left_ms->integer > 0) redis_tell(&copy->to, "PEXPIRE %b %lld", WORD(copy->key), left_ms->integer);
    bool done = left_ms && redis_settle(&copy->to, NULL);
    freeReplyObject(left_ms);
    return done;
}

static bool fill_stream(struct copy *copy) {
    redisReply *groups = redis_ask(&copy->from, "XINFO GROUPS %b", WORD(copy->key));
    redisReply *stream = groups ? redis_ask(&copy->from, "XINFO STREAM %b", WORD(copy->key)) : NULL;
    bool done = stream && copy_entries(copy, redis_text(redis_field(stream, "last-generated-id"))) &&
                copy_counters(copy, stream);
    for (size_t i = 0; done && i < groups->elements; i++) done = copy_group(copy, groups->element[i]);
    freeReplyObject(groups);
    freeReplyObject(stream);
    return done && copy_expiry(copy);
}

/* Another protocol's topic shows to stream commands only. */
static bool is_taken(struct copy *copy) {
    redisReply *count = redis_ask(&copy->to, "EXISTS %b", WORD(copy->key)),
               *stream = redis_ask(&copy->to, "XINFO GROUPS %b", WORD(copy->key));
    bool is_there = stream || (count && count->integer > 0);
    freeReplyObject(count);
    freeReplyObject(stream);
    return is_there;
}

/* A stream is copied whole, or not at all. */
static bool copy_stream(struct copy *copy, slice key) {
    if (json_object_getn(copy->seen, key.ptr, key.len)) return true;
    json_object_setn_new_nocheck(copy->seen, key.ptr, key.len, json_null());
    copy->key = key;
    if (is_taken(copy)) {
        copy->clashes++;
        skip(copy, "streams", key, json_string("weir has this name already"));
        return true;
    }
    redis_tell(&copy->to, "XGROUP CREATE %b weir-import 0 MKSTREAM", WORD(key));
    redis_tell(&copy->to, "XGROUP DESTROY %b weir-import", WORD(key));
    if (!redis_settle(&copy->to, NULL)) return false;
    struct counts before = copy->counts;
    copy->counts.streams++;
    if (fill_stream(copy)) return true;
    struct fault cause = copy->cli->fault;
    copy->counts = before;
    redis_tell(&copy->to, "DEL %b", WORD(key));
    bool is_removed = redis_settle(&copy->to, NULL);
    return fail(&copy->cli->fault, "the stream '%.*s' was not copied%s: %s", SHOWN(key),
                is_removed ? "" : ", but a part of it may be in weir", cause.text);
}

static bool copy_streams(struct copy *copy) {
    const char *pattern = cli_text(copy->cli, "match");
    char cursor[32] = "0";
    bool done;
    do {
        redisReply *page =
            redis_ask(&copy->from, "SCAN %s MATCH %s COUNT 1000 TYPE stream", cursor, pattern ? pattern : "*");
        const redisReply *keys = redis_item(page, 1);
        done = page && cli_may_go_on(copy->cli);
        for (size_t i = 0; done && i < keys->elements; i++) done = copy_stream(copy, redis_text(keys->element[i]));
        snprintf(cursor, sizeof cursor, "%s", redis_item(page, 0)->str ? redis_item(page, 0)->str : "0");
        freeReplyObject(page);
    } while (done && strcmp(cursor, "0") != 0);
    redisReply *size = done && !pattern ? redis_ask(&copy->from, "DBSIZE") : NULL;
    long long others = size ? size->integer - (long long)json_object_size(copy->seen) : 0;
    if (others > 0)
        skip(copy, "keys", slice_of(phrase_count((uint64_t)others).text), json_string("only streams are copied"));
    freeReplyObject(size);
    return done;
}

static bool parse_redis_url(struct cli *cli, const char *text, const char *what, struct url *url) {
    if (!url_parse(cli, text, url)) return false;
    if (url->scheme && strcmp(url->scheme, "rediss") == 0)
        return cli_misuse(cli, "rediss:// is not supported; use a plain port, or a tunnel");
    return (url->scheme && url->host && strcmp(url->scheme, "redis") == 0) ||
           cli_misuse(cli, "%s must be redis://[USER:PASSWORD@]HOST[:PORT][/DB]", what);
}

/* The Redis port that goes with the HTTP address, with the same login. */
static bool find_target(struct cli *cli, struct url *url) {
    if (cli_flag(cli, "to")) return parse_redis_url(cli, cli_text(cli, "to"), "--to", url);
    if (!api_call(api_at_broker(cli, "/v1/status"), "GET", NO_BODY)) return false;
    *url = cli->api->url;
    long port = url->port - HTTP_PORT + REDIS_PORT;
    if (port <= 0 || strcmp(url->scheme, "http") != 0) return cli_misuse(cli, "give weir's Redis address with --to");
    url->port = port;
    url->path = "/";
    return true;
}

static bool is_weir(struct redis_peer *peer) {
    redisReply *info = redis_ask(peer, "INFO server");
    bool is_it = info && info->str && strstr(info->str, "weir_version:");
    if (info && !is_it) fail(&peer->cli->fault, "%s is not weir; give weir's Redis address with --to", peer->name.data);
    freeReplyObject(info);
    return is_it;
}

bool import_redis(struct cli *cli, const char *url) {
    struct url source, target;
    if (!parse_redis_url(cli, url, "SOURCE", &source) || !find_target(cli, &target)) return false;
    struct copy copy = {cli, .seen = json_object(), .skipped = json_array(), .progress = {"copied", "entries"}};
    stop_gently();
    bool is_open = redis_open(&copy.from, cli, &source, "") && redis_open(&copy.to, cli, &target, source.path + 1) &&
                   is_weir(&copy.to);
    bool done = is_open && copy_streams(&copy);
    progress_end(&copy.progress);
    json_t *report =
        json_pack("{s{sI sI sI sI} so}", "imported", "streams", copy.counts.streams, "entries", copy.counts.entries,
                  "groups", copy.counts.groups, "pending", copy.counts.pending, "skipped", copy.skipped);
    if (done || copy.counts.streams > 0) import_show(cli, report);
    json_decref(report);
    json_decref(copy.seen);
    redis_close(&copy.from);
    redis_close(&copy.to);
    return done &&
           (copy.clashes == 0 ||
            fail(&cli->fault, "weir already has %zu of the streams; delete one there to copy it afresh", copy.clashes));
}
