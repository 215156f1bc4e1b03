// The first view: what needs attention, the four counts, the pools, the resources, and the jobs of the moment.
import {read} from "./api.js";
import {action, element, heading, link, order, table} from "./dom.js";
import {count, duration, FAILURES, text, time} from "./format.js";
import {jobTable, none} from "./jobs.js";
import {resourcesSection} from "./machine.js";

const MOST_CONCERNS = 6;
const JOBS_OF_A_KIND = 5;

/**
 * @param {Concern} concern
 * @param {boolean} isOwner
 * @returns {HTMLElement}
 */
function concernBanner({kind, severity, text : message, job, schedule, owner, node, pool, state}, isOwner) {
    const next = job        ? link("job", {id : job}, "See its output")
                 : schedule ? link("schedules", {name : schedule}, "See the schedule")
                 : node     ? link("nodes", {}, "See the nodes")
                            : pool && link(state?.match(/queued|waiting/) ? "queue" : "jobs", {pool, state},
                                       isOwner ? "See its jobs" : "See your jobs there");
    return element("p", {
        class : `banner ${severity === "critical" ? "bad" : "warn"}`,
        "data-key" : [ kind, pool, schedule, owner, node ].join()
    },
                   text(message), " ", next);
}

/**
 * @param {Figures} figures
 * @returns {Child[]}
 */
export function summary(figures) {
    const found = figures.concerns;
    const showsAll = location.hash.includes("concerns=all") || found.length <= MOST_CONCERNS + 1;
    const names = /** @type {const} */ ([ "poolSize", "activeCount", "taskCount", "completedTaskCount" ]);
    return [
        element("div", {id : "concerns"},
                ...(showsAll ? found : found.slice(0, MOST_CONCERNS)).map(each => concernBanner(each, figures.isOwner)),
                !showsAll && element("p", {class : "banner warn", "data-key" : "more"},
                                     link("overview", {concerns : "all"}, `And ${found.length - MOST_CONCERNS} more`)),
                !found.length && element("p", {class : "banner good"},
                                         figures.activeCount ? "Jobs are running, and nothing is stuck."
                                                             : "No job is running, and nothing is stuck.")),
        element("dl", {class : "counts"},
                ...names.map(name => element("div", {}, element("dt", {}, name),
                                             element("dd", {id : name}, count(figures[name]))))),
    ];
}

/**
 * @param {string} name
 * @param {Pool} pool
 * @param {Figures} figures
 * @returns {Child[][]}
 */
function poolCells(name, pool, {concerns, nodes, isOwner}) {
    const isLate = concerns.some(concern => concern.kind === "backedUp" && concern.pool === name);
    const [state, kind] = pool.paused                   ? [ "paused", "warn" ]
                          : pool.runState !== "RUNNING" ? [ pool.runState, "warn" ]
                          : isLate                      ? [ "backed up", "bad" ]
                          : pool.activeCount            ? [ "working", "good" ]
                                                        : [ "idle", "muted" ];
    const most = pool.maximumPoolSize === "unbounded" ? pool.poolSize : pool.maximumPoolSize;
    const failed = FAILURES.reduce((total, each) => total + pool.results[each], 0);
    const sizes = {corePoolSize : pool.corePoolSize, maximumPoolSize : pool.maximumPoolSize};
    const subject = `pool ${name}`;
    const buttons = [
        !nodes && action("Resize", subject, {kind : "resize", pool : name, sizes}, !pool.locked),
        order("Pause", subject, {op : "pool.pause", pool : name}, `Pool ${name} is paused.`, !pool.paused),
        order("Resume", subject, {op : "pool.resume", pool : name}, `Pool ${name} is resumed.`, pool.paused),
    ];
    return [
        [ link("jobs", {pool : name}, name) ],
        [ element("span", {class : `state ${kind}`}, state) ],
        [
            element("progress", {value : pool.activeCount, max : most || 1}),
            `${pool.activeCount} of ${count(pool.maximumPoolSize)}`
        ],
        [ count(pool.queueSize), pool.queueCapacity !== "unbounded" && ` of ${count(pool.queueCapacity)}` ],
        [ pool.oldestQueuedSeconds > 0 &&
          element("span", {class : isLate && "bad"}, duration(pool.oldestQueuedSeconds)) ],
        [ count(pool.waitingCount) ],
        [ count(pool.completedTaskCount) ],
        [ failed ? link("jobs", {pool : name, state : FAILURES.join()}, count(failed)) : 0 ],
        [ count(pool.rejectedCount) ],
        isOwner ? buttons : [],
    ];
}

/** @type {View} */
export async function overviewView(_, figures) {
    const limit = JOBS_OF_A_KIND;
    const [running, next, failed] = await Promise.all([
        read("queue", {state : "running", limit}), read("queue", {state : "queued,waiting", limit}),
        read("failures", {limit})
    ]);
    const pools =
        Object.entries(figures.pools).map(([ name, pool ]) => ({key : name, cells : poolCells(name, pool, figures)}));
    const since =
        figures.nodes ? "Completed and Rejected count from each node's start, and Failed from" : "Counts are since";
    return [
        heading("Pools", element("small", {class : "muted"}, `${since} ${time(figures.startedAt)}`)),
        table("pools",
              [ "Pool", "State", "Workers", "Queued", "Oldest", "Waiting", "Completed", "Failed", "Rejected", "" ],
              pools, ""),
        ...await resourcesSection(running.users ?? []),
        heading("Running", running.more && link("queue", {state : "running"}, "(all)")),
        jobTable("running", [ "Pool", "User", "Started", "Time" ], running.jobs,
                 none(figures, "running") + (figures.taskCount ? "" : " Try: jobctl submit 'echo hello'")),
        heading("Next", next.more && link("queue", {}, "(all)")),
        jobTable("next", [ "Pool", "User", "Needs" ], next.jobs, none(figures, "queued or waiting")),
        heading("Latest failures", failed.more && link("jobs", {state : FAILURES.join()}, "(all)")),
        jobTable("failures", [ "Pool", "Ended", "Time" ], failed.jobs,
                 `None of ${figures.isOwner ? "the" : "your"} jobs that are kept has failed.`),
    ];
}
