// The views of jobs, batches and schedules.
import {read} from "./api.js";
import {action, element, link, table} from "./dom.js";
import {count, duration, FAILURES, outcome, program, runTime, STATES, text, time, UNFINISHED} from "./format.js";

const JOBS_A_PAGE = 50;
const SCHEDULES_A_PAGE = 20;
const FILTERS = [ "state", "pool", "name", "batch" ];

/**
 * @param {Job} job
 * @returns {HTMLElement}
 */
export function jobButton(job) {
    const [verb, op] = UNFINISHED.includes(job.state) ? [ "Cancel", "cancel" ] : [ "Retry", "retry" ];
    const button = action(verb, `job ${job.id}`, {op, id : job.id});
    button.dataset.key = op;
    return button;
}

/**
 * @param {Job[]} jobs
 * @param {string} whenEmpty
 * @returns {HTMLElement}
 */
export function jobTable(jobs, whenEmpty) {
    const rows = jobs.map(
        job => ({
            key : job.id,
            cells : [
                [ link("job", {id : job.id}, job.id) ],
                [ outcome(job) ],
                [ job.pool ],
                [ time(job.startedAt) ],
                [ runTime(job) ],
                [ job.name && element("b", {}, text(job.name) + " "), element("code", {}, program(job).slice(0, 500)) ],
                [ jobButton(job) ],
            ],
        }));
    return table([ "Job", "State", "Pool", "Started", "Time", "Command", "" ], rows, whenEmpty);
}

/**
 * @param {URLSearchParams} query
 * @param {Figures} figures
 * @returns {HTMLElement}
 */
function filterForm(query, figures) {
    /** @type {(name: string, choices: string[]) => HTMLElement} */
    const select = (name, choices) =>
        element("select", {name},
                ...[...new Set([ "", ...choices, query.get(name) ?? "" ])].map(
                    value => element("option", {value, selected : value === query.get(name)},
                                     value === FAILURES.join() ? "any failure" : value || "any")));
    /** @type {(name: string) => HTMLElement} */
    const input = name => element("input", {name, type : "search", value : query.get(name) ?? ""});
    return element("form", {id : "filters", class : "row"},
                   element("label", {}, "State", select("state", [ FAILURES.join(), ...STATES ])),
                   element("label", {}, "Pool", select("pool", Object.keys(figures.pools))),
                   element("label", {}, "Name", input("name")), element("label", {}, "Batch", input("batch")),
                   element("button", {}, "Filter"));
}

/** @type {View} */
export async function jobsView(query, figures) {
    const filters = Object.fromEntries([...query ].filter(([ name, value ]) => value && FILTERS.includes(name)));
    const before = Number(query.get("before")) || null;
    const {jobs, more} = await read("list", {...filters, before, limit : JOBS_A_PAGE});
    return [
        filterForm(query, figures),
        jobTable(jobs, "No job matches."),
        element("p", {class : "row"}, before && link("jobs", filters, "← Newest"),
                more && link("jobs", {...filters, before : jobs[jobs.length - 1].id}, "Older →")),
    ];
}

/** @type {View} */
export async function batchesView() {
    const rows = (await read("batch.list")).batches.map(({name, counts}) => {
        const batch = text(name);
        /** @type {(states: string[]) => number} */
        const sum = states => states.reduce((total, state) => total + counts[state], 0);
        const ended = sum(STATES) - sum(UNFINISHED);
        const parts = STATES.filter(state => counts[state])
                          .flatMap(state => [link("jobs", {batch, state},
                                                  element("span", {class : state}, `${count(counts[state])} ${state}`)),
                                             " · "])
                          .slice(0, -1);
        return {
            key : batch,
            cells : [
                [ link("jobs", {batch}, batch) ],
                [ element("progress", {value : ended, max : sum(STATES)}), `${count(ended)} of ${count(sum(STATES))}` ],
                parts,
            ],
        };
    });
    return [
        element("h2", {}, "The newest batches"),
        table([ "Batch", "Progress", "Jobs" ], rows, "No batches. `jobctl batch` makes one.")
    ];
}

/**
 * @param {Job} run
 * @returns {HTMLElement}
 */
function runMark(run) {
    const sign = run.state === "succeeded"        ? "✓"
                 : FAILURES.includes(run.state)   ? "✗"
                 : UNFINISHED.includes(run.state) ? "…"
                                                  : "–";
    const mark = link("job", {id : run.id}, sign);
    mark.className = run.state;
    mark.dataset.key = String(run.id);
    mark.title = `Job ${run.id}, ${time(run.submittedAt)}: ${run.state}`;
    mark.setAttribute("aria-label", mark.title);
    return mark;
}

/**
 * @param {Schedule} schedule
 * @param {number} index
 * @param {Schedule[]} page
 * @returns {Promise<{key: string, cells: Child[][]}>}
 */
async function scheduleRow(schedule, index, page) {
    const {name, owner, cron, tz, fixedRate, fixedDelay, paused} = schedule;
    const label = page.some(other => other.owner !== owner) ? `${name} (${owner})` : name;
    const runs = await read("schedule.show", {name, owner}).then(reply => reply.schedule.runs ?? [], () => []);
    const rule = cron ? `${cron} ${tz ?? ""}`
                 : fixedRate ? `every ${duration(fixedRate)}`
                             : `${duration(fixedDelay ?? 0)} after each`;
    return {
        key : label + index,
        cells : [
            [ label ],
            [ rule ],
            [ paused || schedule.error ? element("span", {class : "warn state"}, schedule.error || "paused")
                                       : time(schedule.nextAt) ],
            [ element("span", {class : "runs"}, ...runs.map(runMark)) ],
            [ count(schedule.missed) ],
            [ element("code", {}, program(schedule).slice(0, 500)) ],
            [ action(paused ? "Resume" : "Pause", `schedule ${label}`,
                     {op : paused ? "schedule.resume" : "schedule.pause", name, owner}) ],
        ],
    };
}

/** @type {View} */
export async function schedulesView(query) {
    const {schedules} = await read("schedule.list");
    const from = Number(query.get("from"));
    const next = from + SCHEDULES_A_PAGE;
    const rows = await Promise.all(schedules.slice(from, next).map(scheduleRow));
    return [
        element("h2", {}, "Schedules"),
        table([ "Schedule", "When", "Next", "Runs, newest first", "Missed", "Command", "" ], rows,
              "No schedules. `jobctl schedule add` makes one."),
        element("p", {class : "row"},
                from > 0 && link("schedules", {from : Math.max(0, from - SCHEDULES_A_PAGE)}, "← Back"),
                next < schedules.length && link("schedules", {from : next}, "More →")),
    ];
}
