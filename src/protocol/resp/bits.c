/* bits.c: strings as rows of bits, the highest of each byte first. */
#include "protocol/resp/string_keys.h"

typedef __int128 wide; /* Holds any field's value, plus any step. */

struct bit_field {
    enum { FIELD_GET, FIELD_SET, FIELD_ADD } action;
    enum { WRAP, SATURATE, FAIL } overflow;
    bool is_signed;
    unsigned width;
    uint64_t offset;
    int64_t operand;
};

static uint8_t byte_at(slice bytes, uint64_t at) { return at < bytes.len ? (uint8_t)bytes.ptr[at] : 0; }

static bool bit_at(slice bytes, uint64_t at) { return byte_at(bytes, at / 8) >> (7 - at % 8) & 1; }

static wide wrapped(const struct bit_field *field, wide value) {
    wide span = (wide)1 << field->width;
    value &= span - 1;
    return field->is_signed && value >= span / 2 ? value - span : value;
}

static wide field_get(slice bytes, const struct bit_field *field) {
    wide value = 0;
    for (unsigned i = 0; i < field->width; i++) value = value << 1 | bit_at(bytes, field->offset + i);
    return wrapped(field, value);
}

static void field_put(struct key *key, const struct bit_field *field, wide value) {
    char bytes[9];
    size_t first = field->offset / 8, len = (field->offset + field->width + 7) / 8 - first;
    memcpy(bytes, key->string + first, len);
    for (unsigned i = 0, at = field->offset % 8; i < field->width; i++, at++) {
        int mask = 0x80 >> at % 8;
        bytes[at / 8] =
            (char)((uint64_t)value >> (field->width - 1 - i) & 1 ? bytes[at / 8] | mask : bytes[at / 8] & ~mask);
    }
    key_write_string(key, first, (slice){bytes, len});
}

/* With a width, `#N` means the Nth field of that width. */
static bool arg_offset(struct client *client, size_t arg, unsigned width, uint64_t *offset) {
    slice text = client->argv[arg];
    bool counts_fields = width && text.len > 0 && text.ptr[0] == '#';
    int64_t given;
    if (!parse_i64(slice_after(text, counts_fields), &given) || given < 0 ||
        __builtin_mul_overflow(given, counts_fields ? width : 1, offset) ||
        *offset / 8 >= client->resp->parser.request_max)
        return reply_error(client, "ERR bit offset is not an integer or out of range");
    return true;
}

static void on_getbit(struct client *client) {
    struct key *key;
    uint64_t offset = 0;
    if (arg_offset(client, 2, 0, &offset) && arg_key(client, 1, KEY_STRING, &key))
        reply_count(client, bit_at(string_or_empty(key), offset));
}

static void on_setbit(struct client *client) {
    struct key *key;
    struct bit_field field = {.width = 1};
    if (!arg_offset(client, 2, 0, &field.offset)) return;
    if (!arg_is(client, 3, "0") && !arg_is(client, 3, "1")) {
        reply_error(client, "ERR bit is not an integer or out of range");
        return;
    }
    if (!arg_key(client, 1, KEY_STRING, &key)) return;
    bool old = bit_at(string_or_empty(key), field.offset), grows = field.offset / 8 >= string_or_empty(key).len;
    if (!string_extend(client, &key, field.offset / 8 + 1)) return;
    if (old != arg_is(client, 3, "1")) field_put(key, &field, !old);
    if (old != arg_is(client, 3, "1") || grows) key_notify(key, "setbit");
    reply_count(client, old);
}

static bool arg_field_type(struct client *client, size_t arg, struct bit_field *field) {
    slice text = client->argv[arg];
    int64_t width;
    field->is_signed = text.len > 0 && text.ptr[0] == 'i';
    if (text.len == 0 || (!field->is_signed && text.ptr[0] != 'u') || !parse_i64(slice_after(text, 1), &width) ||
        width < 1 || width > 63 + field->is_signed)
        return reply_error(client, "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not "
                                   "supported but i64 is.");
    field->width = (unsigned)width;
    return true;
}

/* Into the scratch buffer. *reach is the length that the writes need, or 0. */
static bool parse_fields(struct client *client, uint64_t *reach) {
    struct buf *fields = command_scratch(client);
    struct bit_field field = {0};
    for (size_t arg = 2; arg < client->argc; arg++) {
        if (arg_option(client, arg, "overflow", 1)) {
            field.overflow = arg_is(client, ++arg, "sat") ? SATURATE : arg_is(client, arg, "fail") ? FAIL : WRAP;
            if (field.overflow == WRAP && !arg_is(client, arg, "wrap"))
                return reply_error(client, "ERR Invalid OVERFLOW type specified");
            continue;
        }
        field.action = arg_option(client, arg, "set", 3)      ? FIELD_SET
                       : arg_option(client, arg, "incrby", 3) ? FIELD_ADD
                                                              : FIELD_GET;
        if (field.action == FIELD_GET && !arg_option(client, arg, "get", 2)) return reply_syntax_error(client);
        if (!arg_field_type(client, ++arg, &field) || !arg_offset(client, ++arg, field.width, &field.offset) ||
            (field.action != FIELD_GET && !arg_integer(client, ++arg, &field.operand, NULL)))
            return false;
        if (field.action != FIELD_GET) *reach = MAX(*reach, (field.offset + field.width + 7) / 8);
        BUF_PUSH(client_env(client), fields, struct bit_field, field);
    }
    return !*reach || client->command->flags & CHANGES ||
           reply_error(client, "ERR BITFIELD_RO only supports the GET subcommand");
}

/* Returns whether it counts as a change. */
static bool run_field(struct client *client, struct key *key, const struct bit_field *field, bool grew) {
    assert(field->width > 0);
    wide old = field_get(string_or_empty(key), field), value = old;
    if (field->action == FIELD_ADD) value += field->operand;
    if (field->action == FIELD_SET) value = field->is_signed ? (wide)field->operand : (wide)(uint64_t)field->operand;
    if (wrapped(field, value) != value) {
        wide highest = ((wide)1 << (field->width - field->is_signed)) - 1, lowest = field->is_signed ? -highest - 1 : 0;
        if (field->overflow == FAIL) {
            reply_null(client);
            return false;
        }
        value = field->overflow == WRAP ? wrapped(field, value) : value > highest ? highest : lowest;
    }
    reply_integer(client, (int64_t)(field->action == FIELD_ADD ? value : old));
    if (value != old) field_put(key, field, value);
    return value != old || (grew && field->action != FIELD_GET);
}

static void on_bitfield(struct client *client) {
    struct key *key;
    uint64_t reach = 0;
    if (!parse_fields(client, &reach) || !arg_key(client, 1, KEY_STRING, &key)) return;
    bool grows = reach > string_or_empty(key).len, changed = false;
    if (reach && !string_extend(client, &key, reach)) return;
    const struct buf *fields = &client->resp->scratch;
    reply_array(client, BUF_COUNT(fields, struct bit_field));
    for (size_t i = 0; i < BUF_COUNT(fields, struct bit_field); i++)
        changed |= run_field(client, key, &BUF_ITEMS(fields, struct bit_field)[i], grows);
    if (changed) key_notify(key, "setbit");
}

/* `[first [last [BYTE|BIT]]]` from `arg` on, of the string argv[1], as bits. */
static bool arg_bits(struct client *client, size_t arg, struct key **key, struct range *bits) {
    int64_t first = 0, last = -1;
    if (client->argc > arg + 3) return reply_syntax_error(client);
    if (client->argc > arg && !arg_integer(client, arg, &first, NULL)) return false;
    if (client->argc > arg + 1 && !arg_integer(client, arg + 1, &last, NULL)) return false;
    size_t unit = arg_is(client, arg + 2, "bit") ? 1 : 8;
    if (client->argc > arg + 2 && unit == 8 && !arg_is(client, arg + 2, "byte")) return reply_syntax_error(client);
    if (!arg_key(client, 1, KEY_STRING, key)) return false;
    *bits = string_range(first, last, string_or_empty(*key).len * 8 / unit);
    if (is_backward(first, last) && arg_is(client, 0, "bitcount")) bits->count = 0;
    *bits = (struct range){bits->first * unit, bits->count * unit};
    return true;
}

/* Those from the bit `at` up to `end`, if `at` starts one. */
static slice whole_bytes(slice bytes, uint64_t at, uint64_t end) {
    return at % 8 ? S("") : (slice){bytes.ptr + at / 8, (end - at) / 8};
}

static void on_bitcount(struct client *client) {
    struct key *key = NULL;
    struct range bits = {0};
    if (!(client->argc != 3 || reply_syntax_error(client)) || !arg_bits(client, 2, &key, &bits)) return;
    slice bytes = string_or_empty(key);
    uint64_t count = 0;
    for (uint64_t at = bits.first, end = at + bits.count; at < end;) {
        slice whole = whole_bytes(bytes, at, end);
        count += whole.len ? bits_count(whole) : bit_at(bytes, at);
        at += MAX(8 * whole.len, 1);
    }
    reply_count(client, count);
}

static void on_bitpos(struct client *client) {
    struct key *key = NULL;
    struct range bits = {0};
    int64_t bit;
    if (!arg_integer(client, 2, &bit, NULL) ||
        !(bit == 0 || bit == 1 || reply_error(client, "ERR The bit argument must be 1 or 0.")) ||
        !arg_bits(client, 3, &key, &bits))
        return;
    slice bytes = string_or_empty(key);
    uint64_t at = bits.first, end = at + bits.count;
    while (at < end && bit_at(bytes, at) != bit) {
        size_t passed = bytes_leading(whole_bytes(bytes, at, end), bit ? 0 : ~0);
        at += MAX(8 * passed, 1);
    }
    bool in_padding = !bit && (!key || (bits.count > 0 && client->argc < 5)); /* Zeroes follow an open end. */
    reply_integer(client, at < end || in_padding ? (int64_t)at : -1);
}

static bool arg_bit_operation(struct client *client, enum bit_operation *operation) {
    static const char *const names[] = {"and", "or", "xor", "not", "diff", "diff1", "andor", "one"};
    for (*operation = 0; *operation < BIT_OPERATIONS && !arg_is(client, 1, names[*operation]);) ++*operation;
    if (*operation == BIT_OPERATIONS) return reply_syntax_error(client);
    if (*operation == BIT_NOT && client->argc > 4)
        return reply_error(client, "ERR BITOP NOT must be called with a single source key.");
    return *operation < BIT_DIFF || *operation == BIT_ONE || client->argc > 4 ||
           reply_error(client, "ERR BITOP %s must be called with at least two source keys.",
                       (const char *[]){"DIFF", "DIFF1", "ANDOR"}[*operation - BIT_DIFF]);
}

static void on_bitop(struct client *client) {
    enum bit_operation operation;
    if (!arg_bit_operation(client, &operation) || !check_may_copy(client, 0)) return;
    size_t len = 0;
    struct key *key;
    for (size_t i = 3; i < client->argc; i++) {
        if (!arg_key(client, i, KEY_STRING, &key)) return;
        len = MAX(len, string_or_empty(key).len);
    }
    if (len > 0) {
        key_combine(client->database, client->argv[2], operation, client->argv + 3, client->argc - 3);
        database_notify(client->database, EVENT_STRING, "set", client->argv[2]);
    } else if ((key = key_find(client->database, client_hash(client, 2)))) {
        key_discard(key, EVENT_GENERIC, "del");
    }
    reply_count(client, len);
}

const struct command bit_commands[] = {
    {"getbit", on_getbit, 3, READS, ONE_KEY, "key offset"},
    {"setbit", on_setbit, 4, GROWS, ONE_KEY, "key offset 0|1"},
    {"bitcount", on_bitcount, -2, READS, ONE_KEY, "key [first last [BYTE|BIT]]"},
    {"bitpos", on_bitpos, -3, READS, ONE_KEY, "key 0|1 [first [last [BYTE|BIT]]]"},
    {"bitop", on_bitop, -4, GROWS, {2, -1, 1}, "AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE target key [key ...]"},
    {"bitfield", on_bitfield, -2, GROWS, ONE_KEY,
     "key [GET type offset | SET type offset value | INCRBY type offset step | OVERFLOW WRAP|SAT|FAIL ...]"},
    {"bitfield_ro", on_bitfield, -2, READS, ONE_KEY, "key [GET type offset ...]"},
    {0},
};
