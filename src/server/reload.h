/* reload.h: changing the settings of a server that is running. */
#pragma once

#include "server/server.h"

/* Applies what it can of `fresh`, reads the certificates again, and logs what changed and what must wait for a restart.
 * `fresh` must then last until the next reload, and the last one applied no longer.
 * A failure changes nothing. */
bool server_reload(struct server *server, const struct config *fresh, struct fault *fault);
