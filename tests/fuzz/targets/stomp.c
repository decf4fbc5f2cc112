#include "fuzz.h"

FUZZ(input) { session_run(input, &(struct entrance)ENTRANCE(stomp_protocol, stomp), 1); }
