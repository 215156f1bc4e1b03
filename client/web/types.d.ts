// The daemon's replies, as far as the page reads them, and the part of Chart.js that it uses.

type Bytes = string | { base64: string };
type Limit = number | "unbounded";
type Child = Node | string | number | null | undefined | false;
type Attributes = Record<string, string | number | boolean | null | undefined>;

interface Attempt {
    state: string;
    attempt: number;
    exitCode: number | null;
    signal: number | null;
    startedAt: string | null;
    finishedAt: string | null;
    error: Bytes | null;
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
    waitingFor: string | null;
    outputTruncated: boolean;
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
}

interface Figures extends Counts {
    pools: Record<string, Pool>;
    schedules: (ScheduleState & { dueAt: string | null })[];
    nodes?: { name: string; live: boolean }[];
    storageHealthy: boolean;
}

interface Replies {
    metrics: Figures;
    list: { jobs: Job[]; more: boolean };
    get: { job: Job };
    logs: { data: Bytes; next: number; eof: boolean };
    "batch.list": { batches: { name: Bytes; counts: Record<string, number> }[] };
    "schedule.list": { schedules: Schedule[] };
    "schedule.show": { schedule: Schedule };
}

type View = (query: URLSearchParams, figures: Figures) => Promise<Child[]>;

declare class Chart {
    constructor(canvas: HTMLElement, config: object);
    data: { labels: string[]; datasets: { data: (number | null)[] }[] };
    update(): void;
}
