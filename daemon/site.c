#include "daemon/site.h"

site_facts site;
