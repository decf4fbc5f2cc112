#include "cli/activemq.h"

#include <ctype.h>
#include <expat.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "cli/show.h"
#include "network/terms.h"

enum { NAME_ROOM = 36 /* A section's name is short. */, INI_VALUE_MAX = 4000, OPENWIRE_PORT = 61616 };

/* One networkConnector. */
struct reading {
    struct env *env;
    struct buf *out;
    struct map names; /* Of the links so far. */
    size_t depth, connector_depth, connector_count;
    bool has_broker;

    char name[NAME_ROOM];
    struct buf of[LINK_KEYS], uri, remarks;
    struct buf *destinations; /* The list that is being read, or NULL. */
    bool includes;            /* It has named some, whether or not they could be carried over. */
    bool names_demand;        /* The list is of those that are included dynamically. */
    bool is_static;           /* It carries nothing but its static destinations. */
};

static void remark(struct reading *reading, const char *what, slice detail, const char *why) {
    size_t from = buf_len(&reading->remarks);
    buf_printf(reading->env, &reading->remarks, "; not carried over: %s%s%.*s: %s\n", what, detail.len ? " " : "",
               SHOWN(detail), why);
    make_harmless(reading->remarks.data + from, buf_len(&reading->remarks) - from - 1, false);
}

static void set(struct reading *reading, enum link_key key, const char *value) {
    buf_clear(&reading->of[key]);
    buf_add(reading->env, &reading->of[key], slice_of(value));
}

static const char *reason_for(const char *attribute) {
    static const struct {
        const char *attributes, *why;
    } reasons[] = {
        {"userName password", "set the link's secret, and network.secret on the other broker"},
        {"prefetchSize advisoryPrefetchSize", "with conduit = auto, a link follows its consumers' own credit"},
        {"decreaseNetworkConsumerPriority consumerPriorityBase", "remote consumers get the same share as local ones"},
        {"suppressDuplicateQueueSubscriptions suppressDuplicateTopicSubscriptions checkDuplicateMessagesOnDuplex "
         "alwaysSyncSend syncDurableSubs",
         "weir's links always do this"},
        {"messageTTL", "hops limits how far demand goes, and messages follow demand"},
        {"staticBridge staticallyIncludedDestinations", "messages cross only toward demand"},
        {"dynamicallyIncludedDestinations", "a static bridge ignores them"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (words_include(reasons[i].attributes, slice_of(attribute))) return reasons[i].why;
    return "weir has no such setting";
}

static void take_hops(struct reading *reading, const char *name, const char *value) {
    int64_t hops;
    char digits[DECIMAL_MAX + 1];
    if (!parse_i64(slice_of(value), &hops) || hops == 0) {
        remark(reading, name, slice_of(value), "it is not a number of hops");
        return;
    }
    if (hops < 0 || hops > HOPS_MAX) remark(reading, name, slice_of(value), "32 hops are the most");
    *format_i64(digits, hops < 0 ? HOPS_MAX : MIN(hops, HOPS_MAX)) = '\0';
    set(reading, LINK_HOPS, digits);
}

static void take_name(struct reading *reading, const char *value) {
    size_t len = 0;
    for (; *value && len < NAME_ROOM - 1; value++)
        if (isalnum((unsigned char)*value) || len > 0)
            reading->name[len++] = isalnum((unsigned char)*value) ? *value : '-';
    if (len > 0) reading->name[len] = '\0';
}

static void take_attribute(struct reading *reading, const char *name, const char *value) {
    bool is_true = slice_is(slice_of(value), "true"), is_flag = is_true || slice_is(slice_of(value), "false");
    reading->is_static |= is_true && strcmp(name, "staticBridge") == 0;
    bool is_duplex = strcmp(name, "duplex") == 0, is_conduit = strcmp(name, "conduitSubscriptions") == 0;
    if (strcmp(name, "name") == 0)
        take_name(reading, value);
    else if (strcmp(name, "uri") == 0)
        buf_add(reading->env, &reading->uri, slice_of(value));
    else if ((is_duplex || is_conduit) && !is_flag)
        remark(reading, name, slice_of(value), "it is neither true nor false");
    else if (is_duplex)
        set(reading, LINK_DUPLEX, is_true ? "true" : "false");
    else if (is_conduit)
        set(reading, LINK_CONDUIT, is_true ? "on" : "off");
    else if (strcmp(name, "networkTTL") == 0 || strcmp(name, "consumerTTL") == 0)
        take_hops(reading, name, value);
    else
        remark(reading, name, S(""), reason_for(name));
}

static void begin_connector(struct reading *reading, const char **attributes) {
    for (size_t key = 0; key < LINK_KEYS; key++) buf_clear(&reading->of[key]);
    buf_clear(&reading->uri);
    buf_clear(&reading->remarks);
    reading->connector_depth = reading->depth;
    reading->connector_count++;
    reading->includes = reading->is_static = false;
    take_name(reading, "bridge");
    set(reading, LINK_CONDUIT, "on"); /* These are ActiveMQ's defaults. */
    set(reading, LINK_DUPLEX, "false");
    set(reading, LINK_HOPS, "1");
    for (size_t pass = 0; pass < 2; pass++) /* consumerTTL overrides networkTTL. */
        for (const char **at = attributes; *at; at += 2)
            if ((strcmp(at[0], "consumerTTL") == 0) == pass) take_attribute(reading, at[0], at[1]);
}

static bool suits_a_setting(slice text) {
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.ptr[i] < ' ' || strchr(";\"$?", text.ptr[i])) return false;
    return !memmem(text.ptr, text.len, " #", 2);
}

static void take_destination(struct reading *reading, const char *kind, slice names) {
    struct buf *list = reading->destinations;
    reading->includes |= reading->names_demand;
    while (names.len > 0) {
        slice name = without_spaces(take_part(&names, ','));
        size_t before = list->tail;
        buf_printf(reading->env, list, "%s%s:%.*s", buf_len(list) ? ", " : "", kind, (int)name.len, name.ptr);
        struct link_spec spec = {S("x"), {[LINK_INCLUDE] = buf_slice(list)}};
        bool fits = buf_len(list) <= INI_VALUE_MAX;
        if (fits && suits_a_setting(name) && link_spec_terms(&spec, &(struct terms){0}, &(struct fault){""})) continue;
        list->tail = before;
        remark(reading, kind, name, fits ? "it is not a pattern that weir reads" : "the list is too long for one line");
    }
}

/* Static destinations are included beside the dynamic ones. Alone they restrict nothing, but on a static bridge. */
static void begin_list(struct reading *reading, const char *name) {
    bool is_static = strcmp(name, "staticallyIncludedDestinations") == 0;
    reading->names_demand = !reading->is_static && strcmp(name, "dynamicallyIncludedDestinations") == 0;
    reading->destinations = strcmp(name, "excludedDestinations") == 0 ? &reading->of[LINK_EXCLUDE]
                            : is_static || reading->names_demand      ? &reading->of[LINK_INCLUDE]
                                                                      : NULL;
    if (is_static || !reading->destinations) remark(reading, name, S(""), reason_for(name));
}

static const char *local_name(const char *name) {
    const char *bar = strrchr(name, '|');
    return bar ? bar + 1 : name;
}

static void on_start(void *context, const char *element, const char **attributes) {
    struct reading *reading = context;
    const char *name = local_name(element);
    reading->depth++;
    reading->has_broker |= words_include("broker networkConnectors networkConnector", slice_of(name));
    if (strcmp(name, "networkConnector") == 0 && !reading->connector_depth) {
        begin_connector(reading, attributes);
    } else if (strcmp(name, "multicastNetworkConnector") == 0 || strcmp(name, "ldapNetworkConnector") == 0) {
        buf_printf(reading->env, reading->out, "; not carried over: %s: weir's links are to listed addresses\n\n",
                   name);
    } else if (reading->connector_depth && reading->depth == reading->connector_depth + 1) {
        begin_list(reading, name);
    } else if (reading->connector_depth && reading->destinations) {
        while (*attributes && strcmp(*attributes, "physicalName") != 0 && strcmp(*attributes, "name") != 0)
            attributes += 2;
        if (*attributes && words_include("queue topic", slice_of(name)))
            take_destination(reading, name, slice_of(attributes[1]));
        else
            remark(reading, name, S(""), "only queues and topics can be named");
    }
}

/* OpenWire's port becomes the links'; one a little above the default keeps its distance, as with --port-offset. */
static bool add_url(struct reading *reading, slice uri) {
    struct buf *urls = &reading->of[LINK_URL];
    struct host_port address;
    slice scheme = take_part(&uri, ':');
    bool uses_tls = memmem(scheme.ptr, scheme.len, "ssl", 3);
    if (!words_include("tcp nio ssl nio+ssl auto auto+nio auto+ssl auto+nio+ssl", scheme) || uri.len < 2) return false;
    uri = slice_after(uri, 2);
    slice place = take_part(&uri, '?');
    if (!suits_a_setting(place) || !host_port_parse(place, &address)) return false;
    unsigned offset = !uses_tls && address.port >= OPENWIRE_PORT ? (unsigned)address.port - OPENWIRE_PORT : 0;
    bool is_v6 = strchr(address.host, ':');
    buf_printf(reading->env, urls, "%sweir%s://%s%s%s:%u", buf_len(urls) ? ", " : "", uses_tls ? "+tls" : "",
               is_v6 ? "[" : "", address.host, is_v6 ? "]" : "", (uses_tls ? 7411 : 7401) + offset);
    return true;
}

static void add_link(struct reading *reading) {
    static const enum link_key keys[] = {LINK_URL, LINK_CONDUIT, LINK_DUPLEX, LINK_HOPS, LINK_INCLUDE, LINK_EXCLUDE};
    char name[NAME_ROOM + DECIMAL_MAX];
    if (buf_len(&reading->of[LINK_URL]) == 0) return;
    snprintf(name, sizeof name, "%s", reading->name);
    for (size_t number = 2; map_find(&reading->names, hash_name(reading->env, slice_of(name))); number++)
        snprintf(name, sizeof name, "%s-%zu", reading->name, number);
    map_add(reading->env, &reading->names, hash_name(reading->env, slice_of(name)), sizeof(struct map_node), 0);
    buf_printf(reading->env, reading->out, "[link.%s]\n", name);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        slice value = buf_slice(&reading->of[keys[i]]);
        if (value.len)
            buf_printf(reading->env, reading->out, "%s = %.*s\n", link_key_names[keys[i]], (int)value.len, value.ptr);
    }
    buf_clear(&reading->of[LINK_URL]);
}

/* static:(A,B) is a link to each. masterslave:(A,B) and failover:(A,B) are one link, to whichever answers. */
static void add_links(struct reading *reading) {
    slice rest = buf_slice(&reading->uri);
    size_t depth = 0, choice_depth = 0;
    while (rest.len > 0) {
        size_t len = 0;
        while (len < rest.len && !strchr("(), ", rest.ptr[len])) len++;
        slice word = {rest.ptr, len};
        int next = len < rest.len ? rest.ptr[len] : ')';
        rest = slice_after(rest, MIN(len + 1, rest.len));
        while (!memchr(word.ptr, '?', MIN(word.len, 1)) && word.len > 0) {
            slice after = word, scheme = take_part(&after, ':');
            if (!words_include("static masterslave failover", scheme)) break;
            if (!choice_depth && !slice_is(scheme, "static")) choice_depth = depth + 1;
            word = after;
            take_prefix(&word, S("//"));
        }
        if (word.len > 0 && word.ptr[0] == '?')
            remark(reading, "the options", word, "links reconnect by themselves");
        else if (word.len > 0 && !add_url(reading, word))
            remark(reading, "the address", take_part(&word, '?'), "a link needs a host and a port, written out");
        depth += next == '(';
        if (next == ')' && depth == choice_depth) choice_depth = 0;
        depth -= next == ')' && depth > 0;
        if (!choice_depth) add_link(reading);
    }
    add_link(reading);
}

static void on_end(void *context, const char *element) {
    (void)element;
    struct reading *reading = context;
    if (reading->depth-- != reading->connector_depth) return;
    reading->connector_depth = 0;
    reading->includes |= reading->is_static;
    if (!reading->includes) buf_clear(&reading->of[LINK_INCLUDE]);
    if (buf_len(&reading->uri) == 0)
        remark(reading, "the connector", slice_of(reading->name), "it has no uri");
    else if (reading->includes && buf_len(&reading->of[LINK_INCLUDE]) == 0)
        remark(reading, "the connector", slice_of(reading->name), "without its destinations it would carry everything");
    else
        add_links(reading);
    buf_add(reading->env, reading->out, buf_slice(&reading->remarks));
    buf_add(reading->env, reading->out, S("\n"));
}

bool activemq_translate(struct env *env, slice xml, struct buf *out, struct fault *fault) {
    struct reading reading = {env, out};
    XML_Parser parser = XML_ParserCreateNS(NULL, '|');
    XML_SetUserData(parser, &reading);
    XML_SetElementHandler(parser, on_start, on_end);
    bool is_read =
        XML_Parse(parser, xml.ptr, (int)MIN(xml.len, INT32_MAX), true) == XML_STATUS_OK ||
        fail(fault, "line %lu: %s", XML_GetCurrentLineNumber(parser), XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    buf_add(env, out,
            reading.names.count
                ? S("; Check each port: it must be the other broker's network.port, or its tls_port.\n"
                    "; These keep ActiveMQ's behaviour. Without conduit, duplex and hops, one link does "
                    "topics and queues right.\n")
            : reading.connector_count ? S("")
                                      : S("; It has no networkConnector.\n"));
    buf_add(env, out, S("; Nothing but networkConnectors was read.\n"));
    for (struct map_node *node; (node = map_any(&reading.names)); mem_free(env, node))
        map_remove(env, &reading.names, node);
    for (size_t key = 0; key < LINK_KEYS; key++) buf_free(env, &reading.of[key]);
    buf_free(env, &reading.uri);
    buf_free(env, &reading.remarks);
    return is_read && (reading.has_broker || fail(fault, "it is XML, but has no ActiveMQ broker in it"));
}
