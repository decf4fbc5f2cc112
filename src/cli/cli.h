/* cli.h: the subcommands of `weir`. Each returns the exit status; argv[0] is its own name. */
#pragma once

#include <getopt.h>

#include "base/env.h"

enum { EXIT_TROUBLE = 1, EXIT_USAGE = 2 };

int cli_serve(struct env *env, int argc, char **argv);
int cli_check(struct env *env, int argc, char **argv);

int cli_fail(int status, const struct fault *fault); /* Prints the one line, and returns `status`. */

/* getopt_long; for a bad option it fills in `fault` and returns '?'. */
int cli_next_option(int argc, char **argv, const struct option *known, struct fault *fault);
