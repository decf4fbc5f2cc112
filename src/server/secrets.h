/* secrets.h: settings that must not be shown. Each KEY can also be given as KEY_file or KEY_env. */
#pragma once

#include "server/config.h"

bool setting_is_secret(slice name);

/* Turns KEY_file and KEY_env into KEY and the secret itself, which lasts as long as the config. */
bool secret_fetch(struct config *config, slice *name, slice *value, struct fault *fault);

bool auth_set(struct config *config, slice name, slice value, struct fault *fault); /* For auth.*. */
bool auth_check(const struct config *config, struct fault *fault);                  /* Once all are set. */
