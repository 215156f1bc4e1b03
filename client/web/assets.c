#include "client/web/assets.h"

#include "proto/base/buffer.h"
#include "proto/base/embed.h"
#include "proto/base/http_server.h"
#include "proto/base/memory.h"

#define SCRIPT "text/javascript; charset=utf-8"

EMBED(page_html, "client/web/page/index.html");
EMBED(page_style, "client/web/page/style.css");
EMBED(page_acts, "client/web/page/acts.js");
EMBED(page_api, "client/web/page/api.js");
EMBED(page_app, "client/web/page/app.js");
EMBED(page_batches, "client/web/page/batches.js");
EMBED(page_charts, "client/web/page/charts.js");
EMBED(page_dom, "client/web/page/dom.js");
EMBED(page_format, "client/web/page/format.js");
EMBED(page_hold, "client/web/page/hold.js");
EMBED(page_job, "client/web/page/job.js");
EMBED(page_jobs, "client/web/page/jobs.js");
EMBED(page_machine, "client/web/page/machine.js");
EMBED(page_output, "client/web/page/output.js");
EMBED(page_overview, "client/web/page/overview.js");
EMBED(page_schedules, "client/web/page/schedules.js");
EMBED(page_sets, "client/web/page/sets.js");

static const struct {
    const char *name;
    const char *type;
    const char *text;
} ASSETS[] = {
    {"", "text/html; charset=utf-8", page_html},
    {"style.css", "text/css; charset=utf-8", page_style},
    {"acts.js", SCRIPT, page_acts},
    {"api.js", SCRIPT, page_api},
    {"app.js", SCRIPT, page_app},
    {"batches.js", SCRIPT, page_batches},
    {"charts.js", SCRIPT, page_charts},
    {"dom.js", SCRIPT, page_dom},
    {"format.js", SCRIPT, page_format},
    {"hold.js", SCRIPT, page_hold},
    {"job.js", SCRIPT, page_job},
    {"jobs.js", SCRIPT, page_jobs},
    {"machine.js", SCRIPT, page_machine},
    {"output.js", SCRIPT, page_output},
    {"overview.js", SCRIPT, page_overview},
    {"schedules.js", SCRIPT, page_schedules},
    {"sets.js", SCRIPT, page_sets},
};

void assets_serve(struct evhttp_request *request, const char *name) {
    for (size_t i = 0; i < COUNT_OF(ASSETS); i++) {
        if (strcmp(ASSETS[i].name, name) == 0) {
            http_reply(request, HTTP_OK, ASSETS[i].type, ASSETS[i].text, strlen(ASSETS[i].text));
            return;
        }
    }
    buffer library = {0};
    const char *file = strcmp(name, "chart.min.js") == 0     ? CHART_JS
                       : strcmp(name, "ansi_up.min.js") == 0 ? ANSI_UP_JS
                                                             : NULL;
    if (file && buffer_read_file(&library, file, SIZE_MAX))
        http_reply(request, HTTP_OK, SCRIPT, library.data, library.size);
    else
        http_reply_text(request, HTTP_NOTFOUND, "there is no such file\n");
    buffer_free(&library);
}
