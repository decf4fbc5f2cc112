#include "fuzz.h"

FUZZ(input) { session_run(input, &(struct entrance)ENTRANCE(resp_protocol, resp), 1); }
