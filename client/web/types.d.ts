// The daemon's replies, as far as the page reads them, and the parts of Chart.js and ansi_up that it uses.

type Bytes = string | { base64: string };
type Limit = number | "unbounded";
type Child = Node | string | number | null | undefined | false;
type IdSet = (number | [number, number])[];
type Query = Record<string, Bytes | number | null | undefined>;
type Filters = { state?: string; grep?: string; batch?: Bytes };
type Row = { key: string | number; cells: Child[][] };
type Attributes = Record<string, string | number | boolean | null | undefined>;

interface Attempt {
    state: string;
    attempt: number;
    exitCode: number | null;
    signal: number | null;
    startedAt: string | null;
    finishedAt: string | null;
    error: Bytes | null;
    outputTruncated: boolean;
}

interface Program {
    command?: Bytes;
    argv?: Bytes[];
}

interface Job extends Attempt, Program {
    id: number;
    pool: string;
    name: Bytes | null;
    user: Bytes;
    cwd?: Bytes;
    batch: Bytes | null;
    schedule: string | null;
    node?: string | null;
    submittedAt: string;
    paused: boolean;
    reason?: Bytes | null;
    position?: number | null;
    needs?: Record<string, number>;
    after?: number[];
    afterAny?: number[];
    afterFailure?: number[];
    dependants?: number[];
    outputLimit: number;
    leftoversKilled: number | null;
    attempts?: Attempt[];
}

interface Counts {
    poolSize: number;
    activeCount: number;
    taskCount: number;
    completedTaskCount: number;
    queueSize: number;
}

interface Pool extends Counts {
    corePoolSize: number;
    maximumPoolSize: Limit;
    queueCapacity: Limit;
    waitingCount: number;
    rejectedCount: number;
    oldestQueuedSeconds: number;
    results: Record<string, number>;
    runState: string;
    paused: boolean;
    locked?: boolean;
}

interface ScheduleState {
    name: string;
    owner: string;
    paused: boolean;
    missed: number;
    lastJob: number | null;
    lastState: string | null;
}

interface Schedule extends ScheduleState, Program {
    cron?: string;
    tz?: string;
    fixedRate?: number;
    fixedDelay?: number;
    nextAt: string | null;
    error: string | null;
    runs?: Job[];
    notices?: { id: number; state: string }[];
}

interface Concern {
    kind: string;
    severity: string;
    text: string;
    pool?: string;
    state?: string;
    job?: number;
    schedule?: string;
    owner?: string;
    node?: string;
}

interface Holder {
    id?: number;
    user?: Bytes;
    devices?: string[];
}

interface Resource {
    total: number | null;
    inUse: number;
    devices?: string[];
    jobs?: Holder[];
    others?: Holder[];
}

interface UserUsage {
    user: Bytes;
    running: number;
    queued: number;
    held: Record<string, number>;
}

interface ClusterNode {
    name: string;
    live: boolean;
    draining: boolean;
    claims: number;
    lastHeartbeatAt: string;
    labels: string[];
    pools: Record<string, Pool>;
    resources: Record<string, Resource>;
}

interface Figures extends Counts {
    pools: Record<string, Pool>;
    nodes?: ClusterNode[];
    concerns: Concern[];
    now: string;
    startedAt: string;
    isOwner: boolean;
}

interface Batch {
    name: Bytes;
    counts: Record<string, number>;
}

interface JobList {
    jobs: Job[];
    more: boolean;
    users?: UserUsage[];
    refusal?: string;
}

interface Changed {
    job?: Job;
    warning?: string;
    counts?: Record<string, number>;
    retried?: IdSet;
    paused?: IdSet;
    resumed?: IdSet;
    moved?: IdSet;
    unneeded?: IdSet;
    refused?: { error: { message: string } }[];
}

// A part of a job's output.
interface Stretch {
    from: number;
    to: number;
    data?: Uint8Array;
    node?: HTMLElement;
}

type JobAct = { kind: "job"; op: string; id: number; title: string; runs: boolean };
type SetAct = { kind: "set"; op: string; verb: string; isByChoice?: boolean; filters: Filters & { state: string; allUsers: boolean } };
type ResizeAct = { kind: "resize"; pool: string; sizes: Record<string, Limit> };
type Act = JobAct | SetAct | ResizeAct | { kind: "order"; request: object; done: string };

interface Replies {
    metrics: Figures;
    list: JobList;
    queue: JobList;
    failures: JobList;
    select: { ids: IdSet };
    tally: { counts: Record<string, number> };
    resources: { resources: Record<string, Resource>; nodes?: Record<string, { resources: Record<string, Resource> }> };
    get: { job: Job };
    logs: { data: Bytes; next: number; eof: boolean; live: boolean; lost: boolean; skipped: number; newest?: { data: Bytes; next: number } };
    "batch.list": { batches: Batch[] };
    "schedule.list": { schedules: Schedule[] };
    "schedule.show": { schedule: Schedule };
}

type View = (query: URLSearchParams, figures: Figures) => Promise<Child[]>;

declare class Chart {
    constructor(canvas: HTMLElement, config: object);
    data: { labels: string[]; datasets: { data: (number | null)[] }[] };
    update(): void;
}

declare class AnsiUp {
    use_classes: boolean;
    ansi_to_html(text: string): string;
}
