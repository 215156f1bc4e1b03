#include "client/web/assets.h"

#include "proto/base/buffer.h"
#include "proto/base/embed.h"
#include "proto/base/http_server.h"
#include "proto/base/memory.h"

#define SCRIPT "text/javascript; charset=utf-8"

EMBED(page_html, "client/web/page/index.html");
EMBED(page_style, "client/web/page/style.css");
EMBED(page_api, "client/web/page/api.js");
EMBED(page_app, "client/web/page/app.js");
EMBED(page_charts, "client/web/page/charts.js");
EMBED(page_dom, "client/web/page/dom.js");
EMBED(page_format, "client/web/page/format.js");
EMBED(page_job, "client/web/page/job.js");
EMBED(page_lists, "client/web/page/lists.js");
EMBED(page_overview, "client/web/page/overview.js");

static const struct {
    const char *name;
    const char *type;
    const char *text;
} ASSETS[] = {
    {"", "text/html; charset=utf-8", page_html},
    {"style.css", "text/css; charset=utf-8", page_style},
    {"api.js", SCRIPT, page_api},
    {"app.js", SCRIPT, page_app},
    {"charts.js", SCRIPT, page_charts},
    {"dom.js", SCRIPT, page_dom},
    {"format.js", SCRIPT, page_format},
    {"job.js", SCRIPT, page_job},
    {"lists.js", SCRIPT, page_lists},
    {"overview.js", SCRIPT, page_overview},
};

void assets_serve(struct evhttp_request *request, const char *name) {
    for (size_t i = 0; i < COUNT_OF(ASSETS); i++) {
        if (strcmp(ASSETS[i].name, name) == 0) {
            http_reply(request, HTTP_OK, ASSETS[i].type, ASSETS[i].text, strlen(ASSETS[i].text));
            return;
        }
    }
    buffer library = {0};
    if (strcmp(name, "chart.min.js") == 0 && buffer_read_file(&library, CHART_JS, SIZE_MAX))
        http_reply(request, HTTP_OK, SCRIPT, library.data, library.size);
    else
        http_reply_text(request, HTTP_NOTFOUND, "there is no such file\n");
    buffer_free(&library);
}
