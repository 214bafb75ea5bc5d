/* The syntax of the config file: from text to a list of assignments. */
#pragma once

#include "daemon/config/settings.h"

/* Appends to `assignments`, also when it fails. Returns 0, -EINVAL or -ENOMEM. */
int config_file_parse(struct span text, const char *path, struct list *assignments,
                      struct error *error);
