// The first view: what needs attention, the four counts, the pools and the newest jobs.
import {read} from "./api.js";
import {action, element, link, table} from "./dom.js";
import {count, duration, FAILURES} from "./format.js";
import {jobTable} from "./lists.js";

const LATE_SECONDS = 60;
const MOST_CONCERNS = 6;

/**
 * @param {string} kind
 * @param {Child[]} content
 * @returns {HTMLElement}
 */
function banner(kind, ...content) {
    return element("p", {class : `banner ${kind}`}, ...content);
}

/**
 * @param {Figures} figures
 * @returns {HTMLElement[]}
 */
function concerns(figures) {
    const found = figures.storageHealthy ? [] : [ banner("bad", "Jobs cannot be stored: the daemon's disk is full.") ];
    for (const node of figures.nodes?.filter(each => !each.live) ?? [])
        found.push(banner("bad", `Node ${node.name} is gone.`));
    for (const [pool, {paused, queueSize, oldestQueuedSeconds}] of Object.entries(figures.pools))
        if (oldestQueuedSeconds >= LATE_SECONDS || (paused && queueSize))
            found.push(banner("warn",
                              `Pool ${pool} is ${paused ? "paused" : "backed up"}: ${count(queueSize)} queued, `,
                              `the oldest for ${duration(oldestQueuedSeconds)}. `,
                              link("jobs", {pool, state : paused ? "queued" : "running"}, "See its jobs")));
    for (const {name, lastState, lastJob, dueAt} of figures.schedules) {
        if (lastJob && FAILURES.includes(lastState ?? ""))
            found.push(banner(
                "bad", `Schedule ${name}: its last run ${lastState === "failed" ? "" : "ended as "}${lastState}. `,
                link("job", {id : lastJob}, "See its output")));
        if (dueAt && Date.parse(dueAt) < Date.now() - LATE_SECONDS * 1000)
            found.push(banner("warn", `Schedule ${name} is overdue. `, link("jobs", {name}, "See its jobs")));
    }
    return found;
}

/**
 * @param {Figures} figures
 * @returns {Child[]}
 */
export function summary(figures) {
    const found = concerns(figures);
    const names = /** @type {const} */ ([ "poolSize", "activeCount", "taskCount", "completedTaskCount" ]);
    return [
        element("div", {}, ...found.slice(0, MOST_CONCERNS),
                found.length > MOST_CONCERNS && banner("warn", `And ${found.length - MOST_CONCERNS} more.`),
                !found.length && banner("good", figures.activeCount ? "Jobs are running, and nothing is stuck."
                                                                    : "Idle, and nothing is stuck.")),
        element("dl", {class : "counts"},
                ...names.map(name => element("div", {}, element("dt", {}, name),
                                             element("dd", {id : name}, count(figures[name]))))),
    ];
}

/**
 * @param {string} name
 * @param {Pool} pool
 * @param {boolean} isOfCluster
 * @returns {Child[][]}
 */
function poolCells(name, pool, isOfCluster) {
    const isLate = pool.oldestQueuedSeconds >= LATE_SECONDS;
    const [state, kind] = pool.paused                   ? [ "paused", "warn" ]
                          : pool.runState !== "RUNNING" ? [ pool.runState, "warn" ]
                          : isLate                      ? [ "backed up", "bad" ]
                          : pool.activeCount            ? [ "working", "good" ]
                                                        : [ "idle", "muted" ];
    const most = pool.maximumPoolSize === "unbounded" ? pool.poolSize : pool.maximumPoolSize;
    const failed = FAILURES.reduce((total, each) => total + pool.results[each], 0);
    const resize = {
        "data-resize" : name,
        "data-core" : pool.corePoolSize,
        "data-maximum" : pool.maximumPoolSize,
        "aria-label" : `Resize pool ${name}`
    };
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
        [
            !pool.locked && !isOfCluster && element("button", {...resize, "data-key" : "resize"}, "Resize"),
            action(pool.paused ? "Resume" : "Pause", `pool ${name}`,
                   {op : pool.paused ? "pool.resume" : "pool.pause", pool : name})
        ],
    ];
}

/** @type {View} */
export async function overviewView(_, figures) {
    const [running, failed] =
        await Promise.all([ "running", FAILURES.join() ].map(state => read("list", {state, limit : 5})));
    const pools =
        Object.entries(figures.pools).map(([ name,
                                             pool ]) => ({key : name, cells : poolCells(name, pool, !!figures.nodes)}));
    return [
        element("h2", {}, "Pools"),
        table([ "Pool", "State", "Workers", "Queued", "Oldest", "Waiting", "Completed", "Failed", "Rejected", "" ],
              pools, ""),
        element("h2", {}, "Running ", running.more && link("jobs", {state : "running"}, "(all)")),
        jobTable(running.jobs,
                 figures.taskCount ? "Nothing is running." : "Nothing is running. Try: jobctl submit 'echo hello'"),
        element("h2", {}, "Latest failures ", failed.more && link("jobs", {state : FAILURES.join()}, "(all)")),
        jobTable(failed.jobs, "No job has failed."),
    ];
}
