/* string_keys.h: what the families of string commands share. */
#pragma once

#include "protocol/resp/collections.h"

static inline slice string_or_empty(const struct key *key) { return key ? key_string(key) : S(""); }

void string_set(struct client *client, size_t key_arg, slice value, uint64_t expires_ms, const char *event);

/* Pads argv[1] to at least `len`, making it if *key is NULL. Returns false after an error reply. */
bool string_extend(struct client *client, struct key **key, uint64_t len);

struct range string_range(int64_t first, int64_t last, size_t length); /* An end before the start is the start. */

/* Such a range is empty, though both its ends may come to the first byte. */
static inline bool is_backward(int64_t first, int64_t last) { return first < 0 && last < first; }
