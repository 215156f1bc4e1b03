// The live charts of the last two minutes.
import {byId} from "./dom.js";

const SAMPLES = 120;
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
 * @param {Figures | null} figures null while the daemon is away, which leaves a gap
 * @returns {number | null} attempts a second since the last sample
 */
function measureRate(figures) {
    const before = last;
    last = figures && {at : performance.now(), completed : figures.completedTaskCount};
    // The count starts again with each daemon.
    return last && before && Math.max(0, last.completed - before.completed) * 1000 / (last.at - before.at);
}

/**
 * @param {Figures | null} figures
 * @returns {void}
 */
export function addSample(figures) {
    if (typeof Chart === "undefined") {
        byId("charts").textContent = "The charts need Chart.js, which Debian has as libjs-chart.js.";
        return;
    }
    if (last && performance.now() - last.at < 900)
        return;
    /** @type {Record<string, number | null | undefined>} */
    const values = {
        active : figures?.activeCount,
        alive : figures?.poolSize,
        queued : figures?.queueSize,
        completed : measureRate(figures),
    };
    for (const [id, labels] of Object.entries(SERIES)) {
        const chart = charts.get(id) ?? create(id, labels);
        charts.set(id, chart);
        chart.data.labels = [...chart.data.labels.slice(1), new Date().toLocaleTimeString("en-GB") ];
        chart.data.datasets.forEach((set, index) => set.data = [...set.data.slice(1), values[labels[index]] ?? null ]);
        chart.update();
    }
}
