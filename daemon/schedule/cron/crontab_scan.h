/* Reads the crontabs that the config names, and watches them for changes. */
#pragma once

#include "daemon/schedule/scan.h"

scan_reader crontab_scan;
