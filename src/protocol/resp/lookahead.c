/* lookahead.c: in a large map, a look-up is mostly a wait for memory. The commands of a pipeline can share one wait, so
 * the next few are read ahead of time, and what they will look up is brought into the processor's cache. */
#include "base/text.h"
#include "protocol/resp/command.h"

enum {
    LOOKED_AT_BYTES = 8 * KIB,
    REST_AFTER_FAILURE = 2048, /* Commands. It keeps the cost small for those who gain nothing. */
};

/* A key that is coming, and what would name a member of it. */
struct sighting {
    slice first, last;
};

struct survey {
    struct map_probe probes[MAP_PROBES_MAX];
    struct sighting sightings[MAP_PROBES_MAX];
    size_t count;
    struct hashed key; /* The last one seen. */
    size_t key_changes;
};

static void sight_keys(struct client *client, struct request request, struct survey *survey) {
    const slice *argv = request.argv;
    size_t argc = request.argc;
    const struct command *command = argc > 1 ? command_find(client->resp, argv[0]) : NULL;
    if (!command || !command_takes(command, argc)) return;
    for (size_t arg = 0; survey->count < MAP_PROBES_MAX && (arg = command_next_key(command, argv, argc, arg)) < argc;) {
        if (!slice_equal(argv[arg], survey->key.name)) {
            survey->key = hash_name(client_env(client), argv[arg]);
            survey->key_changes++;
        }
        survey->probes[survey->count] = (struct map_probe){&client->database->keys, survey->key.hash};
        survey->sightings[survey->count++] = (struct sighting){argv[MIN(arg + 1, argc - 1)], argv[argc - 1]};
    }
}

/* Turns the probes that found keys into those for their members, and returns how many these are. */
static size_t sight_members(struct client *client, struct survey *survey) {
    size_t count = 0;
    for (size_t i = 0; i < survey->count; i++) {
        const struct key *key = MAP_ITEM(survey->probes[i].found, struct key);
        if (!key) continue;
        __builtin_prefetch(key->string); /* Whichever pointer it is. */
        if (key->type < KEY_HASH || !map_is_large(&key->dict->index)) continue;
        slice name = key->type == KEY_ZSET ? survey->sightings[i].last : survey->sightings[i].first;
        survey->probes[count++] = (struct map_probe){&key->dict->index, hash_name(client_env(client), name).hash};
    }
    return count;
}

size_t look_ahead(struct client *client, slice input) {
    struct survey survey;
    survey.count = survey.key_changes = 0;
    survey.key = (struct hashed){0};
    input.len = MIN(input.len, (size_t)LOOKED_AT_BYTES);
    size_t commands = 0;
    for (struct request request; MAX(commands, survey.count) < MAP_PROBES_MAX && has_prefix(input, S("*"));
         commands++) {
        if (request_parse(&client->resp->parser, &(struct progress){0}, &input, &request) != PARSE_OK) break;
        sight_keys(client, request, &survey);
    }
    map_probe(survey.probes, survey.count);
    size_t members = sight_members(client, &survey);
    map_probe(survey.probes, members);
    size_t waits = members + (map_is_large(&client->database->keys) ? survey.key_changes : 0);
    return waits > commands / 4 + 1 ? commands : REST_AFTER_FAILURE;
}
