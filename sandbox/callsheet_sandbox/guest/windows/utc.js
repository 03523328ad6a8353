// Makes local time UTC. Elsewhere the TZ variable does that, but on Windows the engine asks the system for its zone.
// This runs before the rest of the library, which then takes these for the engine's own.
{
  const { apply, construct } = Reflect;
  const SystemDate = Date;
  const SystemFormat = Intl.DateTimeFormat;
  const dates = SystemDate.prototype;
  const { getTime, getUTCFullYear, setUTCFullYear, toUTCString } = dates;
  const { parse: systemParse, UTC } = SystemDate;

  const put = (object, name, value) =>
    Object.defineProperty(object, name, { value, writable: true, configurable: true });
  const isValid = (date) => !Number.isNaN(apply(getTime, date, []));

  for (const part of ["FullYear", "Month", "Date", "Day", "Hours", "Minutes", "Seconds", "Milliseconds"])
    for (const verb of part === "Day" ? ["get"] : ["get", "set"]) put(dates, verb + part, dates[`${verb}UTC${part}`]);
  put(dates, "getTimezoneOffset", function () {
    return isValid(this) ? 0 : NaN;
  });
  put(dates, "getYear", function () {
    return apply(getUTCFullYear, this, []) - 1900;
  });
  put(dates, "setYear", function (year) {
    const whole = Math.trunc(year);
    return apply(setUTCFullYear, this, [whole >= 0 && whole <= 99 ? 1900 + whole : whole]);
  });

  function describe(date, pick) {
    if (!isValid(date)) return "Invalid Date";
    const [weekday, day, month, year, time] = apply(toUTCString, date, []).split(/,? /);
    return pick(`${weekday} ${month} ${day} ${year}`, `${time} GMT+0000 (Coordinated Universal Time)`);
  }
  put(dates, "toString", function () {
    return describe(this, (day, time) => `${day} ${time}`);
  });
  put(dates, "toDateString", function () {
    return describe(this, (day) => day);
  });
  put(dates, "toTimeString", function () {
    return describe(this, (_, time) => time);
  });

  const ISO_DAY = /^(?:\d{4}|[+-]\d{6})(?:-\d\d){0,2}$/;
  const ISO_LOCAL_TIME = /^[-+\d]+T[\d:.]+$/i;
  const ZONE = /(?<![a-z])(?:z|utc?|gmt|[ecmp][sd]t)(?![a-z])|:\d+(?:\.\d+)?\s*(?:[ap]m\s*)?[+-]\d/i;

  function parse(value) {
    const text = `${value}`;
    if (ISO_LOCAL_TIME.test(text)) return systemParse(`${text}Z`);
    const uncommented = text.replace(/\([^)]*\)?/g, " ");
    return systemParse(ISO_DAY.test(text) || ZONE.test(uncommented) ? text : `${uncommented} UTC`);
  }

  function timeOf(value) {
    if (typeof value !== "object" || value === null || value instanceof SystemDate)
      return typeof value === "string" ? parse(value) : value;
    const primitive = value[Symbol.toPrimitive]?.("default") ?? value.valueOf();
    return timeOf(typeof primitive === "object" && primitive !== null ? `${value}` : primitive);
  }

  const UtcDate = function Date(...args) {
    if (new.target === undefined) return `${new SystemDate()}`;
    const time = args.length > 1 ? [apply(UTC, null, args)] : args.map(timeOf);
    return construct(SystemDate, time, new.target === UtcDate ? SystemDate : new.target);
  };
  UtcDate.prototype = dates;
  put(UtcDate, "now", SystemDate.now);
  put(UtcDate, "parse", parse);
  put(UtcDate, "UTC", UTC);
  put(dates, "constructor", UtcDate);
  put(globalThis, "Date", UtcDate);

  const inUtc = (options = {}) =>
    options === null || options.timeZone !== undefined ? options : { __proto__: Object(options), timeZone: "UTC" };

  function formatInUtc(prototype, name) {
    const format = prototype[name];
    put(prototype, name, function (locales, options) {
      return apply(format, this, [locales, inUtc(options)]);
    });
  }
  for (const part of ["", "Date", "Time"]) formatInUtc(dates, `toLocale${part}String`);
  formatInUtc(Temporal.Instant.prototype, "toLocaleString");
  put(Temporal.Now, "timeZoneId", () => "UTC");

  const UtcFormat = function DateTimeFormat(locales, options) {
    return construct(SystemFormat, [locales, inUtc(options)], new.target ?? SystemFormat);
  };
  UtcFormat.prototype = SystemFormat.prototype;
  put(UtcFormat, "supportedLocalesOf", SystemFormat.supportedLocalesOf);
  put(SystemFormat.prototype, "constructor", UtcFormat);
  put(Intl, "DateTimeFormat", UtcFormat);
}
