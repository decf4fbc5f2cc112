/* long_string.h: saving and freeing a long string a little at a time, while its key may be changed, moved or deleted.
 */
#pragma once

#include "keyspace/keyspace.h"

static inline bool string_is_long(const struct key *key) {
    return key->type == KEY_STRING && key->string_len > 2 * key->database->keyspace->broker->store.options.slice_bytes;
}

void long_string_save(const struct key *key); /* After a record that sets the key to an empty string. */

/* These stand in for the allocator, for a string of any length whose key has been touched. */
void string_prepare_write(struct key *key, size_t offset, size_t len); /* Pads it with zeroes up to `offset`. */
void string_free(const struct key *key);

void long_strings_abandon(struct keyspace *keyspace);
