// Everything that can show a program the local time zone.
const moment = new Date(Date.UTC(2026, 6, 4, 23, 30, 15, 250));
const texts = [
  ...["2026", "2026-07", "2026-07-04", "2026-07-04T10:00", "2026-03-08T02:30:00.5", "2026-07-04T10:00:00Z"],
  ...["2026-07-04T10:00+02:00", "2026-07-04 10:00", "2026-07-04 10:00:00-0700", "2026-7-4", "2026/07/04", "7/4/2026"],
  ...["July 4, 2026", "4 Jul 2026 10:00 PM", "Sat, 04 Jul 2026 10:00:00 GMT", "Jul 4 2026 10:00 EST", "04-Jul-2026"],
  ...["Jul 4 2026 10:00 (UTC)", "Jul 4 2026 10:00 +0530", `${moment}`, "+012026-07-04T10:00", "soon", ""],
];
const parts = ["FullYear", "Year", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"];
const kinds = ["", "Date", "Time"];
class Later extends Date {}
return [
  texts.map((text) => `${text}: ${Date.parse(text)} ${+new Date(text)} ${+new Date([text])}`),
  parts.map((part) => [moment[`get${part}`](), new Date(moment)[`set${part}`](3)]),
  kinds.map((kind) => [moment[`to${kind}String`](), moment[`toLocale${kind}String`]("en-GB")]),
  [moment.getDay(), moment.getTimezoneOffset(), `${new Date(NaN)}`, +new Date(null), +new Date(new Number(5))],
  [+new Date(2026, 0), +new Date(99, 11, 31, 23, 59), new Later(2026, 0, 1) instanceof Later, `${new Date(-1e14)}`],
  [new Intl.DateTimeFormat("en-GB", { timeStyle: "long" }).format(moment), Intl.DateTimeFormat().resolvedOptions().timeZone],
  [moment.toLocaleString("en-GB", { timeZone: "Asia/Tokyo" }), moment.toTemporalInstant().toLocaleString("en-GB")],
  Temporal.Now.timeZoneId(),
];
