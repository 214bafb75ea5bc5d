/* /history from the database: a period's samples, added up into as many points as a chart wants. */
#pragma once

#include "observe/history/question.h"

enum { CHART_POINTS_MAX = 2000 };

answer_fn answer_history;
