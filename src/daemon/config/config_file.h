/* The syntax of the config file: from text to a list of assignments. */
#pragma once

#include "daemon/config/config.h"

/* Fills in the config's assignments and files, also when it fails. Without `may_include` it reads
 * no file, and refuses an include. Returns 0 or -errno. */
int config_file_parse(struct config *config, struct span text, const char *path, bool may_include,
                      struct error *error);
