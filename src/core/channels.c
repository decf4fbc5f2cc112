#include "core/channels.h"

#include "base/glob.h"
#include "core/broker.h"

static void note_change(const struct channels *channels, const struct channel *channel, int change) {
    if (!channels->space) return;
    struct abroad *abroad = channels->space->broker->abroad;
    channels->space->quotas.used[QUOTA_SUBSCRIPTIONS] += (uint64_t)change;
    if (abroad) abroad->listened(abroad, channels->space, channel, change);
}

void channels_join(struct channels *channels, struct listener *listener, enum channel_kind kind, slice name) {
    struct env *env = channels->env;
    struct hashed key = hash_name(env, name);
    if (map_find(&listener->by_kind[kind], key)) return;
    struct channel *channel = MAP_FIND(&channels->by_kind[kind], key, struct channel);
    if (!channel) {
        channel = MAP_ADD(env, &channels->by_kind[kind], key, struct channel);
        channel->kind = kind;
        if (kind == CHANNEL_GLOB) glob_index_add(env, &channels->globs, &channel->filing, name);
        if (kind == CHANNEL_WORDS) word_trie_add(env, &channels->words, &channel->word_filing, name);
    }
    struct membership *membership = mem_alloc(env, sizeof *membership);
    *membership =
        (struct membership){node_for(node_hashed(&channel->node)), channel, BUF_COUNT(&channel->seats, struct seat)};
    map_insert(env, &listener->by_kind[kind], &membership->node);
    BUF_PUSH(env, &channel->seats, struct seat, {listener, membership});
    note_change(channels, channel, 1);
}

static void end_membership(struct channels *channels, struct listener *listener, struct membership *membership) {
    struct env *env = channels->env;
    struct channel *channel = membership->channel;
    struct seat *seats = BUF_ITEMS(&channel->seats, struct seat);
    struct seat last = seats[BUF_COUNT(&channel->seats, struct seat) - 1];
    seats[last.membership->seat = membership->seat] = last;
    channel->seats.tail -= sizeof last;
    map_remove(env, &listener->by_kind[channel->kind], &membership->node);
    mem_free(env, membership);
    note_change(channels, channel, -1);
    if (buf_len(&channel->seats) > 0) return;

    if (channel->kind == CHANNEL_GLOB) glob_index_remove(env, &channels->globs, &channel->filing);
    if (channel->kind == CHANNEL_WORDS) word_trie_remove(env, &channels->words, &channel->word_filing);
    if (channels->recent == channel) channels->recent = NULL;
    map_remove(env, &channels->by_kind[channel->kind], &channel->node);
    buf_free(env, &channel->seats);
    mem_free(env, channel);
}

void channels_leave(struct channels *channels, struct listener *listener, enum channel_kind kind, slice name) {
    struct membership *membership =
        MAP_FIND(&listener->by_kind[kind], hash_name(channels->env, name), struct membership);
    if (membership) end_membership(channels, listener, membership);
}

void channels_leave_all(struct channels *channels, struct listener *listener) {
    for (size_t kind = 0; kind < CHANNEL_KINDS; kind++)
        MAP_DRAIN (membership, &listener->by_kind[kind], struct membership)
            end_membership(channels, listener, membership);
}

static void tell(const struct channel *channel, const struct publication *publication) {
    const struct seat *seat = BUF_ITEMS(&channel->seats, struct seat);
    for (size_t left = BUF_COUNT(&channel->seats, struct seat); left > 0; left--, seat++)
        seat->listener->hear(seat->listener, channel, publication);
}

struct telling {
    const struct publication *publication;
    bool heard;
};

static void tell_if_matching(struct glob_filing *filing, void *context) {
    const struct channel *channel = CONTAINER_OF(filing, struct channel, filing);
    struct telling *telling = context;
    if (!glob_match(node_name(&channel->node), telling->publication->channel)) return;
    tell(channel, telling->publication);
    telling->heard = true;
}

static void tell_matched(struct word_filing *filing, void *context) {
    struct telling *telling = context;
    tell(CONTAINER_OF(filing, struct channel, word_filing), telling->publication);
    telling->heard = true;
}

static bool carry_abroad(struct channels *channels, const struct publication *publication) {
    struct abroad *abroad = channels->space->broker->abroad;
    bool is_heard = channels->next_publication == ABROAD_UNASKED
                        ? abroad->carry(abroad, channels->space, publication) != NOT_CARRIED
                        : channels->next_publication == ABROAD_CARRIED;
    channels->next_publication = ABROAD_UNASKED;
    return is_heard;
}

bool channels_publish(struct channels *channels, const struct publication *publication) {
    const struct map *names = &channels->by_kind[CHANNEL_NAME];
    if (names->count && !(channels->recent && slice_equal(node_name(&channels->recent->node), publication->channel)))
        channels->recent = MAP_FIND(names, hash_name(channels->env, publication->channel), struct channel);
    if (channels->recent) tell(channels->recent, publication);
    struct telling telling = {publication, channels->recent != NULL};
    glob_index_search(&channels->globs, publication->channel, tell_if_matching, &telling);
    if (channels->words.root)
        word_trie_search(channels->env, &channels->words, publication->channel, tell_matched, &telling);
    if (channels->wanted_abroad && !publication->stays_home) telling.heard |= carry_abroad(channels, publication);
    return telling.heard;
}
