/* What is served when no root is set. It is built in, so it needs no installed or readable file. */
#pragma once

#include "daemon/sockets.h"
#include "http/request.h"

/* Fills in where the dashboard is. Returns false without memory. */
bool welcome_render(struct buffer *page, const struct sockets *sockets);
/* `page` must outlive the server. */
void welcome_respond(ph_request *request, struct span page);
