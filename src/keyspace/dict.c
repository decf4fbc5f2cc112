#include "keyspace/dict.h"

#include "keyspace/keyspace.h"

enum {
    DICT_PUT = RECORD_OWN_FIRST, /* {} {name, value} */
    DICT_REMOVE,                 /* {} {name} */
    DICT_REMOVE_RANKS,           /* {first, count} */
};

/* A checkpoint goes through the members by place, a few at a time. One that is about to change, go or move is saved
 * out of turn, and its epoch says so. */
struct dict_sweep {
    struct unit unit;
    struct dict *dict;
    size_t next;
};

static struct env *env_of(const struct dict *dict) { return dict->value.store->env; }

static struct member **members_of(const struct dict *dict) { return BUF_ITEMS(&dict->members, struct member *); }

static struct ranked ranked_of(const struct member *member) {
    return (struct ranked){member_score(member), &member->node};
}

static void save_member(struct dict *dict, struct member *member) {
    struct store *store = dict->value.store;
    if (member->epoch == store->checkpoint.epoch) return;
    member->epoch = store->checkpoint.epoch;
    store_save(store, dict->value.object.id, RECORD(DICT_PUT, {0}, {member_name(member), member_value(member)}));
}

static void touch(struct dict *dict, struct member *member) {
    if (dict->sweep) save_member(dict, member);
}

/* Returns the place to go on from. */
static size_t save_some(struct dict *dict, size_t place) {
    for (size_t bytes = 0; place < dict->value.length && bytes < dict->value.store->options.slice_bytes / 8; place++) {
        struct member *member = dict_member(dict, place);
        save_member(dict, member);
        bytes += sizeof *member + member->node.name_len + member->value_len;
    }
    return place;
}

static void end_sweep(struct dict *dict) {
    link_remove(&dict->sweep->unit.link);
    mem_free(env_of(dict), dict->sweep);
    dict->sweep = NULL;
}

static void save_more(struct unit *unit, struct store *store) {
    struct dict_sweep *sweep = CONTAINER_OF(unit, struct dict_sweep, unit);
    sweep->next = save_some(sweep->dict, sweep->next);
    if (sweep->next < sweep->dict->value.length)
        unit_owe(store, unit);
    else
        end_sweep(sweep->dict);
}

static void save(struct unit *unit, struct store *store) {
    static const struct unit_class sweep_class = {.save = save_more};
    struct dict *dict = CONTAINER_OF(unit, struct dict, value.object.unit);
    store_save(store, OBJECT_KEYSPACE, RECORD(KEYSPACE_ADD_DICT, {dict->value.object.id, dict->ranked}));
    size_t next = save_some(dict, 0);
    if (next == dict->value.length) return;
    dict->sweep = mem_alloc(store->env, sizeof *dict->sweep);
    *dict->sweep = (struct dict_sweep){.dict = dict, .next = next};
    unit_begin(store, &dict->sweep->unit, &sweep_class);
    unit_owe(store, &dict->sweep->unit);
}

/* Without an index, a name's last bytes do for a hash: they spare most comparisons, and no client can make 32 slow. */
static struct hashed hashed_for(const struct dict *dict, slice name) {
    if (dict->index.count) return hash_name(env_of(dict), name);
    uint32_t tail = (uint32_t)name.len;
    for (size_t i = name.len - MIN(name.len, 3); i < name.len; i++) tail = tail << 8 | (uint8_t)name.ptr[i];
    return (struct hashed){name, tail};
}

static struct member *find(const struct dict *dict, struct hashed key) {
    if (dict->index.count) return MAP_FIND(&dict->index, key, struct member);
    for (size_t place = 0; place < dict->value.length; place++) {
        struct member *member = dict_member(dict, place);
        if (member->node.hash == key.hash && slice_equal(member_name(member), key.name)) return member;
    }
    return NULL;
}

const struct member *dict_find(const struct dict *dict, slice name) {
    return dict ? find(dict, hashed_for(dict, name)) : NULL;
}

size_t dict_rank(const struct dict *dict, const struct member *member) {
    return ranking_count_before(&dict->ranking,
                                &(struct rank_point){POINT_BOTH, false, member_score(member), member_name(member)});
}

static struct member *new_member(struct dict *dict, struct hashed key, slice value, size_t place) {
    struct member *member = mem_alloc(env_of(dict), sizeof *member + key.name.len + value.len);
    member->node = node_for((struct hashed){{member->bytes, key.name.len}, key.hash});
    member->place = (uint32_t)place;
    member->value_len = (uint32_t)value.len;
    member->epoch = dict->value.store->checkpoint.epoch;
    slice_copy(slice_copy(member->bytes, key.name), value);
    if (dict->index.count) map_insert(env_of(dict), &dict->index, &member->node);
    return member;
}

static void free_member(struct dict *dict, struct member *member) {
    if (dict->index.count) map_remove(env_of(dict), &dict->index, &member->node);
    mem_free(env_of(dict), member);
}

static void build_index(struct dict *dict) {
    for (size_t place = 0; place < dict->value.length; place++) {
        struct map_node *node = &dict_member(dict, place)->node;
        node->hash = hash_name(env_of(dict), node_name(node)).hash;
        map_insert(env_of(dict), &dict->index, node);
    }
}

static struct member *add(struct dict *dict, struct hashed key, slice value) {
    struct member *member = new_member(dict, key, value, dict->value.length++);
    BUF_PUSH(env_of(dict), &dict->members, struct member *, member);
    if (!dict->index.count && dict->value.length > DICT_SMALL) build_index(dict);
    /* So that garbage never piles up faster than it is freed. */
    if (!list_empty(&dict->value.keyspace->retired)) collections_shed(dict->value.keyspace, 2);
    return member;
}

static struct member *replace(struct dict *dict, struct member *old, slice value) {
    touch(dict, old);
    if (dict->ranked) ranking_remove(env_of(dict), &dict->ranking, ranked_of(old));
    if (old->value_len == value.len) {
        slice_copy(old->bytes + old->node.name_len, value);
        return old;
    }
    struct member *member = members_of(dict)[old->place] = new_member(dict, node_hashed(&old->node), value, old->place);
    free_member(dict, old);
    return member;
}

static bool apply_put(struct dict *dict, slice name, slice value) {
    if (dict->ranked && value.len != sizeof(double)) return false;
    struct hashed key = hashed_for(dict, name);
    struct member *member = find(dict, key);
    member = member ? replace(dict, member, value) : add(dict, key, value);
    if (dict->ranked) ranking_insert(env_of(dict), &dict->ranking, ranked_of(member));
    return true;
}

static void move_member(struct dict *dict, size_t from, size_t to) {
    struct member *member = members_of(dict)[to] = dict_member(dict, from);
    touch(dict, member);
    member->place = (uint32_t)to;
}

/* All but its rank. */
static void forget(struct dict *dict, struct member *member) {
    size_t last = --dict->value.length;
    touch(dict, member);
    if (dict->index.count)
        move_member(dict, last, member->place);
    else
        for (size_t place = member->place; place < last; place++) move_member(dict, place + 1, place);
    free_member(dict, member);
    struct buf *members = &dict->members;
    members->tail -= sizeof(void *);
    if (members->capacity > 8 * members->tail + KIB)
        members->data = mem_resize(env_of(dict), members->data, members->capacity /= 2);
}

static bool apply(struct object *object, const struct record *record) {
    struct dict *dict = CONTAINER_OF(object, struct dict, value.object);
    if (record->type == DICT_PUT) return apply_put(dict, record->text[0], record->text[1]);
    if (record->type == DICT_REMOVE) {
        struct member *member = find(dict, hashed_for(dict, record->text[0]));
        if (member && dict->ranked) ranking_remove(env_of(dict), &dict->ranking, ranked_of(member));
        if (member) forget(dict, member);
        return member != NULL;
    }
    uint64_t first = record->word[0], count = record->word[1], length = dict->value.length;
    if (record->type != DICT_REMOVE_RANKS || !dict->ranked || first > length || count > length - first) return false;
    while (count-- > 0)
        forget(dict, MAP_ITEM(ranking_remove_at(env_of(dict), &dict->ranking, first + count).member, struct member));
    return true;
}

static bool shed(struct collection *value, size_t effort) {
    struct dict *dict = CONTAINER_OF(value, struct dict, value);
    struct env *env = env_of(dict);
    if (dict->sweep) end_sweep(dict); /* Only when stopping. */
    for (; effort > 0 && dict->ranking.root; effort--) ranking_shed(env, &dict->ranking);
    for (; effort > 0 && value->length > 0; effort--) mem_free(env, dict_member(dict, --value->length));
    if (effort == 0) return false;
    mem_free(env, dict->index.buckets);
    buf_free(env, &dict->members);
    mem_free(env, dict);
    return true;
}

static bool is_small(const struct collection *value) {
    return value->length <= 4 * (size_t)DICT_SMALL && !CONTAINER_OF(value, const struct dict, value)->sweep;
}

const struct collection_class dict_class = {{.save = save, .apply = apply}, shed, is_small};

bool dict_apply_create(struct keyspace *keyspace, const struct record *record) {
    struct dict *dict = collection_begin(keyspace, &dict_class, record->word[0], sizeof *dict);
    if (dict) dict->ranked = record->word[1];
    return dict != NULL;
}

static struct dict *create(struct keyspace *keyspace, bool ranked, bool transient) {
    struct store *store = &keyspace->broker->store;
    uint64_t id = object_new_id(store);
    store_create(store, &keyspace->object, transient, RECORD(KEYSPACE_ADD_DICT, {id, ranked}));
    return CONTAINER_OF(object_find(store, id, NULL), struct dict, value.object);
}

struct dict *dict_create(struct keyspace *keyspace, bool ranked) {
    return create(keyspace, ranked, false);
}

struct dict *dict_create_scratch(struct keyspace *keyspace) {
    return create(keyspace, false, true);
}

static void change(struct dict *dict, const struct record *record) {
    store_change(dict->value.store, &dict->value.object, record);
}

bool dict_put(struct dict *dict, slice name, slice value) {
    size_t before = dict->value.length;
    change(dict, RECORD(DICT_PUT, {0}, {name, value}));
    return dict->value.length > before;
}

bool dict_remove(struct dict *dict, slice name) {
    if (!dict_find(dict, name)) return false;
    change(dict, RECORD(DICT_REMOVE, {0}, {name}));
    return true;
}

void dict_remove_ranks(struct dict *dict, size_t first, size_t count) {
    if (count > 0) change(dict, RECORD(DICT_REMOVE_RANKS, {first, count}));
}
