// Each part is a program whose value and logs must be what Node gives.
const parts = (u) => [u.href, u.origin, u.protocol, u.username, u.host, u.port, u.pathname, u.search, u.hash];
return [
  "HTTP://U:p@Bücher.example:80/a/../b c?q=é#f",
  "http://0x7f.1/",
  "https://[::1]:8/",
  "mailto:a@b",
  "file:///C|/x",
].map((t) => parts(new URL(t)));

// ---
const parts = (u) => [u.href, u.origin, u.protocol, u.username, u.host, u.port, u.pathname, u.search, u.hash];
return ["", "?x", "//h/p", "../../..", "\\a"].map((t) => parts(new URL(t, "https://example.com/a/b?q#f")));

// ---
const parts = (u) => [u.href, u.origin, u.protocol, u.username, u.host, u.port, u.pathname, u.search, u.hash];
const u = new URL("https://a.example/");
u.port = "x";
u.hostname = "B.example";
u.pathname = "p q";
u.hash = "h";
u.protocol = "http";
return parts(u);

// ---
try {
  new URL("/relative");
} catch (e) {
  return [e.name, e.code, URL.canParse("a:b"), URL.parse("?")];
}

// ---
const u = new URL("https://e.example/?a=1&b=%ZZ+%C3%A9%FF&a=2");
const p = u.searchParams;
const seen = [[...p], p.getAll("a"), p.size];
p.set("a", "~*!");
p.append("c", "x y");
p.sort();
seen.push(u.href);
u.search = "z";
seen.push([...p]);
p.delete("z");
return [seen, u.href];

// ---
return [{ a: 1, b: [2, 3] }, [["k", "v"]], "?=&&x", new Map([["m", null]])].map(
  (init) => `${new URLSearchParams(init)}`,
);

// ---
return [[...new TextEncoder().encode("aé😀\ud800")], new TextEncoder().encodeInto("aé😀", new Uint8Array(4))];

// ---
const d = new TextDecoder();
return [
  [0xef, 0xbb, 0xbf, 0xf0, 0x9f],
  [0x98, 0x80, 0xff],
]
  .map((b) => d.decode(new Uint8Array(b), { stream: true }))
  .concat(
    d.decode(),
    new TextDecoder("utf-16le").decode(new Uint8Array([97, 0])),
    new TextDecoder("latin1").decode(new Uint8Array([233]).buffer),
  );

// ---
try {
  new TextDecoder("utf8", { fatal: true }).decode(new Uint8Array([255]));
} catch (e) {
  return e.name;
}

// ---
return ["", "YQ", " Y Q = = ", "YQ=", "*", "/+8="].map((t) => {
  try {
    return btoa(atob(t));
  } catch (e) {
    return e.name;
  }
});

// ---
try {
  btoa("€");
} catch (e) {
  return e.name;
}

// ---
const a = { d: new Date(5), m: new Map([[1, {}]]), e: new TypeError("t"), b: new Int8Array([1]), r: /x/i };
a.a = a;
const c = structuredClone(a);
return [
  c.a === c,
  c !== a,
  c.m.get(1) !== a.m.get(1),
  +c.d,
  c.e instanceof TypeError,
  c.e.message,
  [...c.b],
  c.r.flags,
];

// ---
try {
  structuredClone({ f() {} });
} catch (e) {
  return e.name;
}

// ---
console.log(
  "text",
  1,
  -0,
  2n,
  null,
  undefined,
  Symbol("s"),
  [1, "a", [{}]],
  { a: { "b-c": "it's" } },
  new Set([1]),
  new Map([["k", []]]),
  new Date(0),
  /r/g,
);

// ---
class Point {
  x = 1;
}
console.log(new Point(), Point, function f() {}, new Uint8Array(2), { get a() {} });

// ---
console.log("%s is %d%% %j %o", "it", 5.5, { a: 1 }, "q", "extra");
console.log("100%", "%s");
console.log();

// ---
const seen = [];
await new Promise((done) => {
  setTimeout(() => {
    seen.push("a");
    queueMicrotask(() => seen.push("micro"));
  }, 1);
  setTimeout((x) => seen.push(x), 1, "b");
  clearTimeout(setTimeout(() => seen.push("never"), 1));
  let n = 0;
  const i = setInterval(() => {
    seen.push(++n);
    if (n === 3) {
      clearInterval(i);
      done();
    }
  }, 20);
});
return seen;

// ---
return [
  new Date(2020, 0, 1) instanceof Date,
  new Date(0).constructor === Date,
  typeof Date(),
  Date.UTC(2000, 0),
  (1234.5).toLocaleString("de-DE"),
  new Date(0).toLocaleTimeString("en-GB", { timeZone: "Asia/Tokyo" }),
  ["b", "ä"].sort(new Intl.Collator("de").compare),
];
