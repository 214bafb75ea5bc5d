#pragma once

#include "base/span.h"

/* The built-in type for an extension in any letter case; application/octet-stream if unknown. */
struct span media_type_of(struct span extension);
