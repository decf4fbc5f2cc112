/* survey.h: the links, as operators see them. */
#pragma once

#include "network/links.h"

/* One of this broker's own links, or else a bridge that is not the present one of any. */
struct sighting {
    char id[LINK_NAME_MAX + 24]; /* NAME for the first, and NAME@PEER or NAME@PEER.old for the second. */
    struct connector *connector; /* Either may be NULL. */
    struct bridge *bridge;
};

/* An array of struct sighting, which the caller frees. It is good until the next change. */
struct buf links_survey(const struct links *links);
bool links_find(const struct links *links, slice id, struct sighting *found);
const char *sighting_state(const struct sighting *sighting); /* up, down or closing */
