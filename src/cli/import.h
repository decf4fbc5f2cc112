/* import.h: what the forms of `weir import` share. */
#pragma once

#include "cli/show.h"

/* A report is {"imported": {SECTION: count}, "skipped": [{"section", "name", "reason"}]}, as the API gives it. */
void import_show(struct cli *cli, json_t *report);

bool import_redis(struct cli *cli, const char *url);
