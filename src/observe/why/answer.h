/* /why and /incidents. */
#pragma once

#include "observe/history/question.h"

answer_fn answer_why, answer_incidents;
