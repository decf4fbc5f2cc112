/* scripts.h: Lua scripts, on LuaJIT's interpreter with its compiler off. A script runs to its end as one command, so
 * its records share a batch. One that takes too long or too much memory is stopped. */
#pragma once

#include "base/list.h"
#include "base/map.h"

enum { SHA1_DIGITS = 40 };

struct client;
struct scripts;

struct script {
    struct map_node node; /* Its name is the SHA-1 of its text. */
    struct link recent;   /* Only if it may be forgotten. */
    int function;         /* In Lua's registry. */
    bool has_header, never_writes, ignores_shortage;
};

bool script_may_take(struct scripts *scripts, size_t bytes); /* Of memory. If not, the running script is stopped. */
void scripts_free(struct scripts *scripts); /* Accepts NULL. The interpreter starts with the first script. */

struct script *script_find(const struct client *client, slice sha1);
struct script *script_load(struct client *client, slice text, bool lasting); /* NULL after an error reply. */

/* Replies. KEYS and then ARGV are the client's arguments from the fourth on. */
void script_run(struct client *client, const struct script *script, size_t key_count, bool read_only);
