/* arrival.h: the one way in for what another broker wants or sends. Each of these checks it, and against the link's
 * terms too. False, with the fault, ends the connection. */
#pragma once

#include "network/wants.h"

bool admit_want(struct bridge *bridge, slice item, struct fault *fault);
bool admit_cargo(struct bridge *bridge, slice bytes, bool was_stored, struct fault *fault);
bool admit_found(struct bridge *bridge, struct cursor *in, struct fault *fault);

void cargo_start_again(struct network *network, const struct cargo *cargo); /* One of this broker's own outboxes. */
