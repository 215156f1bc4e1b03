// An attempt's output: read in pieces, and shown with its colours and with every gap marked.
import {read} from "./api.js";
import {element} from "./dom.js";
import {bytes, outcome, size, text} from "./format.js";

const PIECE_BYTES = 256 * 1024;
const MOST_FOLLOWED_BYTES = 8 * PIECE_BYTES;
const COLOUR = /(\x1b\[[0-9;]*m)/;

/**
 * Of a line that was rewritten with \r only the last state is left, after the colours that were set before it.
 * @param {string} line
 * @returns {string}
 */
function lastState(line) {
    const states = line.split("\r");
    const last = Math.max(
        0, states.map(state => !!state.split(COLOUR).some((part, index) => part && index % 2 === 0)).lastIndexOf(true));
    return states.map((state, index) => index === last ? state : state.split(COLOUR).filter((_, at) => at % 2).join(""))
        .join("");
}

/**
 * ansi_up gets nothing but colours and escaped text, and escapes that for HTML.
 * @param {string} raw
 * @returns {HTMLElement}
 */
function coloured(raw) {
    const plain = raw.replace(/\x1b\[[012]?K/g, "")
                      .split("\n")
                      .map(line => line.includes("\r") ? lastState(line) : line)
                      .join("\n");
    if (typeof AnsiUp === "undefined")
        return element("span", {}, text(plain));
    const converter = new AnsiUp();
    converter.use_classes = true;
    const made = element("span");
    made.innerHTML =
        converter.ansi_to_html(plain.split(COLOUR).map((part, index) => index % 2 ? part : text(part)).join(""));
    return made;
}

/** One stream of one attempt. What lies between its stretches has not been read. */
class Stream {
    /**
     * @param {number} id
     * @param {number} attempt
     * @param {string} stream
     */
    constructor(id, attempt, stream) {
        this.request = {id, attempt, stream};
        /** @type {Stretch[]} */
        this.stretches = [];
        this.end = 0;
        /** @type {Stretch | undefined} of an attempt that runs past its limit */
        this.newest = undefined;
        this.hasEnded = false;
        this.hasLostEnd = false;
    }

    /**
     * @param {Stretch} fresh without `data` if it was not kept
     * @returns {void}
     */
    add(fresh) {
        /** @type {Stretch[]} */
        const joined = [];
        for (const next of [...this.stretches, fresh]
                 .filter(each => each.from < each.to)
                 .sort((a, b) => a.from - b.from)) {
            const last = joined.at(-1);
            if (last?.to !== next.from || !last.data !== !next.data) {
                joined.push(next);
                continue;
            }
            const data = last.data && new Uint8Array(next.to - last.from);
            data?.set(last.data ?? []);
            data?.set(next.data ?? [], next.from - last.from);
            joined[joined.length - 1] = {from : last.from, to : next.to, data};
        }
        this.stretches = joined;
    }

    /**
     * What is dropped becomes a gap again.
     * @returns {void}
     */
    keepToSize() {
        const held = this.stretches.reduce((sum, each) => sum + (each.data?.length ?? 0), 0);
        const last = this.stretches.at(-1);
        if (held > MOST_FOLLOWED_BYTES && last?.data) {
            const data = last.data.slice(-PIECE_BYTES);
            this.stretches = [ {from : last.to - data.length, to : last.to, data} ];
        }
    }

    /** @returns {Promise<void>} */
    async follow() {
        for (let hasMore = !this.hasEnded; hasMore;) {
            const {data, next, eof, live, lost, newest} =
                await read("logs", {...this.request, offset : this.end, tail : PIECE_BYTES, newest : PIECE_BYTES});
            const piece = bytes(data);
            const hasSelection = getSelection()?.type === "Range";
            if (piece.length && !hasSelection)
                this.keepToSize();
            this.add({from : next - piece.length, to : next, data : piece});
            if (!live) {
                this.newest = undefined;
            } else if (newest && newest.next > Math.max(next, this.newest?.to ?? 0) && !hasSelection) {
                const unseen = bytes(newest.data).slice(next - newest.next);
                this.newest = {from : newest.next - unseen.length, to : newest.next, data : unseen};
            }
            hasMore = !eof && !live && next > this.end;
            this.end = next;
            this.hasEnded = eof;
            this.hasLostEnd = lost;
        }
    }

    /** @returns {[number, number][]} */
    gaps() {
        const starts = [ 0, ...this.stretches.map(each => each.to) ];
        return starts
            .map((from, index) => /** @type {[number, number]} */ ([ from, this.stretches[index]?.from ?? this.end ]))
            .filter(([ from, to ]) => from < to);
    }

    /**
     * Reads into a gap, from `offset` on.
     * @param {number} offset
     * @param {number} to
     * @returns {Promise<void>}
     */
    async fill(offset, to) {
        for (let round = 0; round < 2 && offset < to; round++) {
            const {data, next} = await read("logs", {...this.request, offset});
            if (!this.gaps().some(([ from, end ]) => from <= offset && to <= end))
                return; // another click has been there
            const piece = bytes(data);
            const start = Math.min(next - piece.length, to);
            this.add({from : offset, to : start});
            this.add({from : start, to : Math.min(next, to), data : piece.slice(0, to - start)});
            offset = next;
        }
    }

    /** @returns {Promise<void>} */
    async download() {
        const pieces = [];
        for (let offset = 0, hasMore = true; hasMore;) {
            const {data, next, eof, skipped} = await read("logs", {...this.request, offset});
            // The browser may keep a Blob on disk.
            pieces.push(new Blob([ skipped ? `\n[${skipped} bytes were not kept]\n` : "", bytes(data) ]));
            hasMore = !eof && next > offset && (this.hasEnded || next < this.end);
            offset = next;
        }
        pieces.push(this.newest ? "\n[the rest can be downloaded once the job has ended]\n" : "");
        const {id, attempt, stream} = this.request;
        const href = URL.createObjectURL(new Blob(pieces));
        element("a", {href, download : `job-${id}.${attempt}.${stream}.txt`}).click();
        setTimeout(() => URL.revokeObjectURL(href), 60000);
    }

    /** @returns {Child[]} */
    content() {
        const unread = this.gaps().map(
            ([ from, to ]) => ({
                from,
                node : element("button",
                               {class : "gap", "data-stream" : this.request.stream, "data-gap" : `${from} ${to}`},
                               `Load earlier output (${size(to - from)} not shown)`)
            }));
        const left = (this.newest?.from ?? 0) - this.end;
        if (left > 0)
            unread.push({
                from : this.end,
                node : element("mark", {class : "gap"}, `Past the outputLimit: ${size(left)} not shown while it runs`)
            });
        const known = [...this.stretches, ...this.newest ? [ this.newest ] : [] ].map(each => {
            each.node ??= each.data
                              ? coloured(new TextDecoder().decode(each.data, {stream : !this.hasEnded}))
                              : element("mark", {class : "gap"}, `${size(each.to - each.from)} of output was not kept`);
            return {from : each.from, node : each.node.cloneNode(true)};
        });
        return [...unread, ...known ].sort((a, b) => a.from - b.from).map(each => each.node);
    }
}

/** @type {{key: string, streams: Stream[]}} */
let shown = {key : "", streams : []};

/**
 * @param {HTMLButtonElement} button one that loads a gap, or downloads a stream
 * @returns {Promise<void>}
 */
export async function takeClick(button) {
    const stream = shown.streams.find(each => each.request.stream === button.dataset.stream);
    const [from, to] = button.dataset.gap?.split(" ").map(Number) ?? [];
    // Below a part that was not kept there may be much more of that, so such a gap is read from its start.
    const endsAtLoss = stream?.stretches.some(each => each.from === to && !each.data);
    await (to ? stream?.fill(endsAtLoss ? from : Math.max(from, to - PIECE_BYTES), to) : stream?.download());
}

/**
 * @param {Stream} stream
 * @param {Attempt} attempt
 * @param {number} limit
 * @returns {HTMLElement}
 */
function section(stream, attempt, limit) {
    const name = stream.request.stream;
    // As with a job that an older version has started.
    const isHeldBack = !stream.hasEnded && !stream.newest && stream.end === Math.floor(limit / 2);
    return element(
        "section", {"data-key" : shown.key + name},
        element("div", {class : "row"}, element("h3", {}, `${name} of attempt ${attempt.attempt}: `, outcome(attempt)),
                element("button", {"data-stream" : name, "aria-label" : `Download ${name}`}, "Download")),
        element("pre", {id : name, tabindex : 0, "aria-label" : name}, ...stream.content()),
        stream.hasLostEnd && element("p", {class : "bad"}, "The end of the output could not be written."),
        isHeldBack && element("p", {class : "warn"},
                              `Past its outputLimit of ${size(limit)}, the rest shows only once it has ended.`));
}

/**
 * @param {Job} job
 * @param {Attempt | undefined} attempt
 * @param {boolean} errorsFirst
 * @returns {Promise<HTMLElement[]>}
 */
export async function output(job, attempt, errorsFirst) {
    if (!attempt)
        return [];
    const key = `${job.id}.${attempt.attempt}`;
    const names = errorsFirst ? [ "stderr", "stdout" ] : [ "stdout", "stderr" ];
    if (shown.key !== key || !document.querySelector("section pre"))
        shown = {key, streams : names.map(name => new Stream(job.id, attempt.attempt, name))};
    await Promise.all(shown.streams.filter(stream => !stream.hasEnded).map(async stream => {
        await stream.follow();
        const [gap] = stream.gaps();
        if (gap && stream.hasEnded && (stream.end > job.outputLimit || attempt.outputTruncated))
            await stream.fill(...gap); // so that both halves show
    }));
    const sections = shown.streams.filter(stream => stream.end || stream.newest || stream.hasLostEnd)
                         .map(stream => section(stream, attempt, job.outputLimit));
    return sections.length
               ? sections
               : [ element("h2", {}, `Output of attempt ${attempt.attempt}`), element("p", {class : "card"}, "None.") ];
}
