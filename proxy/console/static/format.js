// Numbers and times, as people read them.

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sum = (rows, pick) => rows.reduce((total, row) => total + (pick(row) ?? 0), 0);

export const duration = (ms) =>
  ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;

const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const moment = (time) =>
  new Date(time).toLocaleString("en", { ...DAY, ...CLOCK, second: "2-digit" });

export const tick = (time, withDay) => new Date(time).toLocaleString("en", withDay ? DAY : CLOCK);

export const pretty = (value) => JSON.stringify(value, null, 2);
