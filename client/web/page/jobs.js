// The lists of jobs: all of them, newest first, and the queue in the order of starting.
import {read, Unreachable} from "./api.js";
import {action, element, link, table} from "./dom.js";
import {amounts, FAILURES, outcome, program, runTime, STATES, text, time, UNFINISHED} from "./format.js";

const JOBS_A_PAGE = 50;
const FILTERS = [ "state", "pool", "name", "batch", "schedule", "grep" ];
// The states in which each verb applies to a set.
/** @type {Record<string, string[]>} */
const VERBS = {
    Pause : UNFINISHED,
    Resume : UNFINISHED,
    First : [ "waiting", "queued" ],
    Cancel : UNFINISHED,
    Retry : STATES.filter(state => !UNFINISHED.includes(state) && state !== "succeeded"),
};

/**
 * @param {Job} job
 * @param {string[]} verbs
 * @returns {HTMLElement[]}
 */
export function jobButtons(job, verbs = Object.keys(VERBS)) {
    const title = (text(job.name) || program(job)).slice(0, 200);
    /** @type {(verb: string) => boolean} */
    const applies = verb => verb === "Retry"
                                ? !UNFINISHED.includes(job.state)
                                : VERBS[verb].includes(job.state) && verb !== (job.paused ? "Pause" : "Resume");
    return verbs.map(
        verb => action(verb, `job ${job.id}`,
                       {kind : "job", op : verb.toLowerCase(), id : job.id, title, runs : job.state === "running"},
                       applies(verb)));
}

/**
 * @param {Job} job
 * @returns {HTMLElement}
 */
export function jobState(job) {
    return job.paused && UNFINISHED.includes(job.state) ? element("span", {class : "state warn"}, "paused")
                                                        : outcome(job);
}

/** @type {Record<string, (job: Job) => Child[]>} */
const COLUMNS = {
    " " : job => [element("input", {type : "checkbox", "data-job" : job.id, "aria-label" : `Tick job ${job.id}`})],
    Job : job => [link("job", {id : job.id}, job.id)],
    Place : job => [job.position],
    State : job => [jobState(job)],
    Pool : job => [job.pool],
    User : job => [text(job.user)],
    Started : job => [time(job.startedAt)],
    Ended : job => [time(job.finishedAt)],
    Time : job => [runTime(job)],
    Needs : job => [amounts(job.needs)],
    Command :
        job => [job.name && element("b", {}, text(job.name) + " "), element("code", {}, program(job).slice(0, 500)),
                job.reason && element("div", {class : "muted", title : text(job.reason)}, text(job.reason))],
    "" : job => jobButtons(job, [ "Cancel", "Retry" ]),
};

/**
 * @param {string} name
 * @param {string[]} columns those between the job's state and its command
 * @param {Job[]} jobs
 * @param {string} whenEmpty
 * @param {boolean} hasTicks
 * @returns {HTMLElement}
 */
export function jobTable(name, columns, jobs, whenEmpty, hasTicks = false) {
    const titles = [...(hasTicks ? [ " " ] : []), "Job", "State", ...columns, "Command", "" ];
    return table(name, titles, jobs.map(job => ({key : job.id, cells : titles.map(title => COLUMNS[title](job))})),
                 whenEmpty);
}

/**
 * @param {Figures} figures
 * @param {string} how
 * @returns {string} for an empty list, which for most users is only of their own jobs
 */
export function none({isOwner}, how) {
    return `${isOwner ? "No job" : "No job of yours"} is ${how}.`;
}

/**
 * @param {URLSearchParams} query
 * @returns {Filters}
 */
function filtersOf(query) {
    const filters = Object.fromEntries([...query ].filter(([ name, value ]) => value && FILTERS.includes(name)));
    const base64 = query.get("batch64");
    return base64 && !filters.batch ? {...filters, batch : {base64}} : filters;
}

/**
 * @param {string} view
 * @param {URLSearchParams} query
 * @param {Figures} figures
 * @returns {HTMLElement}
 */
function filterForm(view, query, figures) {
    /** @type {(name: string, choices: string[]) => HTMLElement} */
    const select = (name, choices) =>
        element("select", {name},
                ...[...new Set([ "", ...choices, query.get(name) ?? "" ])].map(
                    value => element("option", {value, selected : value === query.get(name), "data-key" : value},
                                     value === FAILURES.join() ? "any failure" : value || "any")));
    /** @type {(name: string, placeholder?: string) => HTMLElement} */
    const input = (name, placeholder) =>
        element("input", {name, type : "search", value : query.get(name), placeholder});
    return element(
        "form", {id : "filters", class : "row", "data-view" : view},
        element("label", {}, "Search", input("grep", "text, or an id")),
        element("label", {}, "State", select("state", view === "queue" ? UNFINISHED : [ FAILURES.join(), ...STATES ])),
        element("label", {}, "Pool", select("pool", Object.keys(figures.pools))),
        element("label", {}, "Name", input("name")), element("label", {}, "Batch", input("batch")),
        element("label", {}, "Schedule", input("schedule")),
        query.has("batch64") && element("input", {type : "hidden", name : "batch64", value : query.get("batch64")}),
        element("button", {}, "Filter"));
}

/**
 * @param {Filters} filters
 * @param {Figures} figures
 * @returns {HTMLElement}
 */
function toolbar(filters, figures) {
    const buttons = Object.entries(VERBS).map(([ verb, states ]) => {
        const state = states.filter(each => filters.state?.split(",").includes(each) ?? true).join();
        return action(verb, "these jobs", {
            kind : "set",
            op : verb.toLowerCase(),
            verb,
            isByChoice : true,
            filters : {...filters, state, allUsers : figures.isOwner}
        },
                      !!state);
    });
    const scope = element("select", {id : "scope", "aria-label" : "Which jobs to act on"},
                          element("option", {value : "ticked"}, "The ticked jobs"),
                          element("option", {value : "all"}, "All that match"));
    return element(
        "div", {class : "row", "data-key" : "toolbar"},
        element("label", {class : "tick"}, element("input", {type : "checkbox", id : "tick-all"}), "Tick all"), scope,
        element("span", {}, ...buttons));
}

/**
 * A filter that the daemon refuses must leave the form there, to be mended.
 * @param {Error} error
 * @returns {JobList}
 */
function asEmptyList(error) {
    if (error instanceof Unreachable)
        throw error;
    return {jobs : [], more : false, refusal : error.message};
}

/**
 * @param {Filters} filters
 * @returns {number} 0 unless the search is a number
 */
export function searchedId({grep}) {
    return /^\d{1,15}$/.test(grep ?? "") ? Number(grep) : 0;
}

/**
 * @param {"list" | "queue"} op
 * @param {Filters} filters
 * @param {object} range
 * @returns {Promise<JobList>} with the job whose id was searched for first
 */
async function find(op, filters, range) {
    const found = await read(op, {...filters, ...range}).catch(asEmptyList);
    const ids = searchedId(filters) ? [ searchedId(filters) ] : null;
    const named = ids ? (await read(op, {...filters, ids, grep : undefined}).catch(asEmptyList)).jobs : [];
    return {...found, jobs : [...named, ...found.jobs.filter(job => job.id !== named[0]?.id) ]};
}

/** @type {View} */
export async function jobsView(query, figures) {
    const filters = filtersOf(query);
    const before = Number(query.get("before")) || null;
    const {jobs, more, refusal} = await find("list", filters, {before, limit : JOBS_A_PAGE});
    return [
        filterForm("jobs", query, figures),
        toolbar(filters, figures),
        jobTable("jobs", [ "Pool", "Started", "Time" ], jobs,
                 refusal ?? (before ? "No older job matches." : "No job matches."), true),
        element("p", {class : "row"}, before && link("jobs", filters, "← Newest"),
                more && link("jobs", {...filters, before : jobs[jobs.length - 1].id}, "Older →")),
    ];
}

/** @type {View} */
export async function queueView(query, figures) {
    const filters = filtersOf(query);
    const limit = Number(query.get("limit")) || JOBS_A_PAGE;
    const {jobs, more, refusal} = await find("queue", filters, {limit});
    return [
        filterForm("queue", query, figures),
        toolbar({state : UNFINISHED.join(), ...filters}, figures),
        jobTable("lineup", [ "Place", "Pool", "User", "Needs" ], jobs,
                 refusal ??
                     (Object.keys(filters).length ? "No job matches." : none(figures, "running, queued or waiting")),
                 true),
        element("p", {class : "row"}, more && link("queue", {...filters, limit : 4 * limit}, "Show more")),
    ];
}
