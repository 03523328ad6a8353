// Offers this folder's globals. The worker loads it after the rest, and only for a program that names one of them.
for (const [name, file] of Object.entries({ GZIP: "archives", TOML: "toml", XLSX: "xlsx", ZIP: "archives" })) {
  use("library").offer(globalThis, name, file);
}
