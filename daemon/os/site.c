#include "daemon/os/site.h"

site_facts site;
