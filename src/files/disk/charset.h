/* Whether an HTML page may be labelled UTF-8. A label in the header beats one in the page, so it
 * may only if its bytes are valid UTF-8 and it declares no other encoding. Any thread. */
#pragma once

#include "base/span.h"

bool page_is_utf8(struct span page);
/* The same for a page too large to hold, which it reads up to a limit. It waits for the disk. */
bool page_file_is_utf8(int fd);
