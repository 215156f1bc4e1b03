// The live charts of the last two minutes.
import {byId} from "./dom.js";
import {time} from "./format.js";

const SAMPLES = 120;
const LONGEST_STEP = 3; // seconds that are no gap
const SERIES = {
    workers : [ "active", "alive" ],
    queue : [ "queued" ],
    throughput : [ "completed" ]
};

/** @type {Map<string, Chart>} */
const charts = new Map();
/** @type {{at: number, completed: number} | null} */
let last = null;

/**
 * @param {string} name
 * @returns {() => string} a colour that follows light and dark
 */
function colour(name) {
    return () => getComputedStyle(document.body).getPropertyValue(name);
}

/**
 * @param {string} id
 * @param {string[]} labels
 * @returns {Chart}
 */
function create(id, labels) {
    const ticks = {color : colour("--muted"), maxTicksLimit : 4, precision : 0};
    const datasets = labels.map((label, index) => ({
                                    label,
                                    data : Array(SAMPLES).fill(null),
                                    borderColor : colour(index ? "--muted" : "--accent"),
                                    backgroundColor : () => colour("--accent")().trim() + "30",
                                    borderDash : index ? [ 4, 3 ] : [],
                                    borderWidth : index ? 1 : 2,
                                    fill : !index,
                                }));
    const ago = {...ticks, autoSkip : false, maxRotation : 0, align : "inner", callback : labelOfSample};
    return new Chart(byId(id), {
        type : "line",
        data : {labels : Array(SAMPLES).fill(""), datasets},
        options : {
            animation : false,
            maintainAspectRatio : false,
            elements : {point : {radius : 0}},
            interaction : {mode : "index", intersect : false},
            plugins : {legend : {display : false}},
            scales : {
                x : {ticks : ago, grid : {display : false}},
                y : {beginAtZero : true, suggestedMax : 1, grace : "5%", ticks, grid : {color : colour("--line")}},
            },
        },
    });
}

/**
 * @param {number} index
 * @returns {string | null}
 */
function labelOfSample(index) {
    return index === 0 ? "2 min ago" : index === SAMPLES - 1 ? "now" : null;
}

/**
 * Each point stands for one second, so a time without figures is a gap.
 * @param {Figures} figures
 * @returns {void}
 */
export function addSample(figures) {
    if (typeof Chart === "undefined") {
        byId("charts").textContent = "The charts need Chart.js, which Debian has as libjs-chart.js.";
        return;
    }
    const before = last;
    const at = Date.parse(figures.now);
    const steps = before ? Math.min(SAMPLES, Math.abs(Math.floor(at / 1000) - Math.floor(before.at / 1000))) : 1;
    if (!steps)
        return;
    last = {at, completed : figures.completedTaskCount};
    const isUnbroken = before && at > before.at && steps <= LONGEST_STEP;
    /** @type {Record<string, number | null>} */
    const values = {
        active : figures.activeCount,
        alive : figures.poolSize,
        queued : figures.queueSize,
        // The count starts again with each daemon.
        completed : isUnbroken ? Math.max(0, last.completed - before.completed) * 1000 / (at - before.at) : null,
    };
    /** @type {<T>(old: T[], value: T, gap: T) => T[]} */
    const shifted =
        (old, value, gap) => [...old, ...Array(steps - 1).fill(isUnbroken ? value : gap), value].slice(-SAMPLES);
    for (const [id, labels] of Object.entries(SERIES)) {
        const chart = charts.get(id) ?? create(id, labels);
        charts.set(id, chart);
        chart.data.labels = shifted(chart.data.labels, time(at), "");
        chart.data.datasets.forEach((set, index) => set.data = shifted(set.data, values[labels[index]], null));
        chart.update();
    }
}
