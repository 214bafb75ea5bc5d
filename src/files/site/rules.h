#pragma once

#include "files/site/header_rules.h"
#include "files/site/setup.h"
