/* phasectl reload. */
#pragma once

#include "ctl/ctl.h"

command_fn reload_command;
