#include "fuzz.h"

FUZZ(input) { session_run(input, &(struct entrance)ENTRANCE(http_protocol, http), 1); }
