/* All of libphased. loop.h states the conventions on threads, ownership and errors. */
#ifndef PHASED_PHASED_H
#define PHASED_PHASED_H

#include <phased/admin.h>
#include <phased/file.h>
#include <phased/files.h>
#include <phased/http.h>
#include <phased/loop.h>
#include <phased/promise.h>
#include <phased/tcp.h>

#endif
