// The program's clock. It moves when an answer arrives, so that a resumed run sees the times that the first one saw.
define("clock", () => {
  const { apply, construct, defineProperty, install } = use("builtins");
  const { floor, sqrt } = Math;
  const NativeDate = Date;
  const FREE_READS = 1000;

  let origin;
  let base = 0;
  let reads = 0;
  let remaining = 0;

  // A program that keeps asking may be in a busy wait, which has to end. The drift is quick at first, for a slow
  // loop, and then slight, so that stamping many rows does not put them far in the future.
  function peek() {
    const excess = reads - FREE_READS;
    return excess > 0 ? base + floor(4 * sqrt(excess) + excess / 1000) : base;
  }

  function now() {
    reads++;
    return peek();
  }

  function set(nowMs, remainingMs) {
    const reached = peek();
    base = nowMs > reached ? nowMs : reached;
    origin ||= base;
    reads = 0;
    remaining = remainingMs;
  }

  const Visible = function Date(...args) {
    if (new.target === undefined) return `${new NativeDate(now())}`;
    return construct(NativeDate, args.length === 0 ? [now()] : args, new.target === Visible ? NativeDate : new.target);
  };
  Visible.prototype = NativeDate.prototype;
  install(Visible, "now", now);
  install(Visible, "parse", NativeDate.parse);
  install(Visible, "UTC", NativeDate.UTC);
  install(NativeDate.prototype, "constructor", Visible);
  install(globalThis, "Date", Visible);

  const formats = Intl.DateTimeFormat.prototype;
  const { formatToParts } = formats;
  const getFormat = Object.getOwnPropertyDescriptor(formats, "format").get;
  defineProperty(formats, "format", {
    get() {
      const format = apply(getFormat, this, []);
      return (date = now()) => format(date);
    },
  });
  install(formats, "formatToParts", function (date = now()) {
    return apply(formatToParts, this, [date]);
  });

  const { Instant, Now } = Temporal;
  const instant = () => Instant.fromEpochMilliseconds(now());
  const zoned = (zone = "UTC") => instant().toZonedDateTimeISO(zone);
  install(Now, "instant", instant);
  install(Now, "zonedDateTimeISO", zoned);
  for (const kind of ["Date", "DateTime", "Time"])
    install(Now, `plain${kind}ISO`, (zone) => zoned(zone)[`toPlain${kind}`]());

  install(globalThis, "performance", {
    now: () => now() - origin,
    get timeOrigin() {
      return origin;
    },
  });

  return { now, set, remaining: () => remaining };
});
