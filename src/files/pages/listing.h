/* The response that lists a folder. A long one is written a piece at a time on the pool, as the
 * client takes it, so it costs the loop and the memory no more than a download does. */
#pragma once

#include "files/pages/folder_scan.h"
#include "http/request.h"

/* Answers the request in the form that its query and Accept ask for, and returns 0. Or returns
 * -errno, having sent nothing. `path` is the folder's clean path. */
int listing_respond(ph_request *request, const struct site *site, struct span path,
                    struct folder_scan *scan);

/* Whether an Accept header names the media type itself, and does not refuse it. */
bool accept_names(struct span accept, struct span type);
