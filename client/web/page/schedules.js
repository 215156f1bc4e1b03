// The view of schedules.
import {read} from "./api.js";
import {element, heading, link, order, table} from "./dom.js";
import {count, exactDuration, FAILURES, program, runTime, text, time, UNFINISHED} from "./format.js";

const SCHEDULES_A_PAGE = 20;
const MOST_DUE_NEXT = 3;

/**
 * @param {Job} run
 * @returns {number}
 */
function lengthOf(run) {
    return Date.parse(run.finishedAt ?? "") - Date.parse(run.startedAt ?? "") || 0;
}

/**
 * A bar as high as the run was long, with a sign for its result.
 * @param {Job} run
 * @param {number} _
 * @param {Job[]} runs
 * @returns {HTMLElement}
 */
function runMark(run, _, runs) {
    const sign = run.state === "succeeded"        ? "✓"
                 : FAILURES.includes(run.state)   ? "✗"
                 : UNFINISHED.includes(run.state) ? "…"
                                                  : "–";
    const mark = link("job", {id : run.id}, sign);
    mark.className = run.state;
    mark.dataset.key = String(run.id);
    mark.style.setProperty("--share", `${100 * lengthOf(run) / Math.max(1, ...runs.map(lengthOf))}%`);
    mark.title = `Job ${run.id}, ${time(run.submittedAt)}: ${run.state} ${runTime(run)}`;
    mark.setAttribute("aria-label", mark.title);
    return mark;
}

/**
 * @param {Schedule} schedule
 * @returns {Child}
 */
function nextTime({paused, error, nextAt, cron}) {
    return paused || error ? element("span", {class : "warn state", title : text(error)}, text(error) || "paused")
                           : time(nextAt) || (cron === "@reboot" ? "at the next boot" : "after its run has ended");
}

/**
 * @param {Schedule} schedule
 * @param {boolean} showsOwner
 * @returns {Promise<Row>}
 */
async function scheduleRow(schedule, showsOwner) {
    const {name, owner, cron, tz, fixedRate, fixedDelay, paused} = schedule;
    const label = showsOwner ? `${name} (${owner})` : name;
    const subject = `schedule ${label}`;
    const whole = await read("schedule.show", {name, owner}).then(reply => reply.schedule, () => schedule);
    const givenUp = whole.notices?.find(notice => notice.state === "givenUp");
    const rule = cron ? `${cron} ${tz ?? ""}`
                 : fixedRate ? `every ${exactDuration(fixedRate)}`
                             : `${exactDuration(fixedDelay ?? 0)} after each`;
    return {
        key : `${name} ${owner}`,
        cells : [
            [
                link("jobs", {schedule : name}, label),
                givenUp &&
                    element("div", {},
                            link("job", {id : givenUp.id}, element("span", {class : "bad"}, "a notice was given up")))
            ],
            [ rule ],
            [ nextTime(schedule) ],
            [ element("span", {class : "runs"}, ...(whole.runs ?? []).map(runMark)) ],
            [ count(schedule.missed) ],
            [ element("code", {}, program(schedule).slice(0, 500)) ],
            [
                order("Run now", subject, {op : "schedule.run", name, owner}, `A run of ${subject} was submitted.`,
                      true),
                order("Pause", subject, {op : "schedule.pause", name, owner}, `Schedule ${label} is paused.`, !paused),
                order("Resume", subject, {op : "schedule.resume", name, owner}, `Schedule ${label} is resumed.`,
                      paused),
            ],
        ],
    };
}

/** @type {View} */
export async function schedulesView(query) {
    const all = (await read("schedule.list")).schedules;
    const wanted = query.get("name");
    const schedules = all.filter(({name}) => !wanted || name === wanted);
    const from = Number(query.get("from")) || 0;
    const next = from + SCHEDULES_A_PAGE;
    const hasSeveralOwners = all.some(({owner}) => owner !== all[0].owner);
    const rows = await Promise.all(schedules.slice(from, next).map(each => scheduleRow(each, hasSeveralOwners)));
    const due = schedules.filter(({nextAt}) => nextAt).sort((a, b) => String(a.nextAt).localeCompare(String(b.nextAt)));
    return [
        heading("Schedules", wanted && link("schedules", {}, "(all)")),
        element("p", {class : "muted", "data-key" : "due"},
                due.length > 0 &&
                    "Due next: " +
                        due.slice(0, MOST_DUE_NEXT).map(each => `${each.name} at ${time(each.nextAt)}`).join("; ")),
        table("schedules", [ "Schedule", "When", "Next", "Runs, newest first", "Missed ever", "Command", "" ], rows,
              wanted ? `There is no schedule ${text(wanted)}.`
              : from ? "No further schedules."
                     : "No schedules. `jobctl schedule add` makes one."),
        element("p", {class : "row"},
                from > 0 && link("schedules", {from : Math.max(0, from - SCHEDULES_A_PAGE)}, "← Back"),
                next < schedules.length && link("schedules", {from : next}, "More →")),
    ];
}
