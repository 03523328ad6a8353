// Says what TypeScript's compiler and Node make of programs. It reads a task and a list as JSON, and prints a list.
import { createRequire, stripTypeScriptTypes } from "node:module";
import { json } from "node:stream/consumers";

const ts = createRequire(import.meta.url)("typescript");
const AsyncFunction = (async () => {}).constructor;
const OPENING = "async function program() {";
const parse = (code, name) => ts.createSourceFile(name, code, ts.ScriptTarget.ESNext, true);

function orNull(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

// The program's value as text, or the name of what it threw. Null means that it is not valid JavaScript.
async function outcome(code) {
  const run = code === null ? null : orNull(() => new AsyncFunction(code));
  const shown = (_, value) => (typeof value === "function" ? "function" : Number.isNaN(value) ? "NaN" : value);
  return run && run().then((value) => JSON.stringify(value ?? null, shown), (error) => error.name);
}

// Null means that the compiler finds a syntax error.
function byCompiler(code) {
  const compilerOptions = { target: ts.ScriptTarget.ESNext };
  const { outputText, diagnostics } = ts.transpileModule(code, { compilerOptions, reportDiagnostics: true });
  return diagnostics.length ? null : outputText;
}

const byNode = (code, mode) => orNull(() => stripTypeScriptTypes(code, { mode }));

async function outcomes({ code, erased }) {
  const whole = `${OPENING}${code}\n}`;
  const called = (text) => text && `${text};return program()`;
  return {
    ours: await outcome(erased),
    compiler: await outcome(called(byCompiler(whole))),
    strip: await outcome(called(byNode(whole, "strip"))),
    transform: await outcome(called(byNode(whole, "transform"))),
  };
}

// A program cannot import. Enums are left out too, since each compiler writes them its own way.
function withoutModules(code) {
  const spans = [];
  (function visit(node) {
    const importsValues = ts.isImportDeclaration(node) && !node.importClause?.isTypeOnly;
    const exportsModule = ts.isExportDeclaration(node) && node.moduleSpecifier && !node.isTypeOnly;
    if (importsValues || exportsModule || ts.isImportEqualsDeclaration(node) || ts.isEnumDeclaration(node)) {
      spans.unshift([node.getStart(), node.end]);
    } else ts.forEachChild(node, visit);
  })(parse(code, "file.ts"));
  return spans.reduce((text, [start, end]) => `${text.slice(0, start)};${text.slice(end)}`, code);
}

function commaSeparated(node) {
  const isComma = ts.isBinaryExpression(node) && node.operatorToken.kind === ts.SyntaxKind.CommaToken;
  return isComma ? [...commaSeparated(node.left), node.right] : [node];
}

// The syntax tree as a flat list, less what cannot change its meaning.
function shape(code) {
  const file = parse(code, "file.js");
  const found = [`${file.parseDiagnostics.length} errors`];
  (function visit(node) {
    const isEmpty = ts.isEmptyStatement(node) || ts.isSemicolonClassElement(node) || ts.isExportDeclaration(node);
    if (isEmpty) return;
    if (ts.isParenthesizedExpression(node)) return visit(node.expression);
    // Node joins the assignments of parameter properties to the `super` call with commas.
    if (ts.isExpressionStatement(node)) return commaSeparated(node.expression).forEach((each) => {
      found.push("Statement");
      visit(each);
    });
    if (ts.isPropertyAccessExpression(node) || ts.isElementAccessExpression(node)) found.push("Access");
    else if (ts.isIdentifier(node) || ts.isStringLiteral(node)) found.push(`Word ${node.text}`);
    else found.push(`${ts.SyntaxKind[node.kind]} ${ts.isSourceFile(node) ? "" : (node.text ?? node.operator ?? "")}`);
    if (ts.isVariableDeclarationList(node)) found.push(node.flags & ts.NodeFlags.BlockScoped);
    ts.forEachChild(node, visit);
    found.push(")");
  })(file);
  return found;
}

function difference({ code, erased }) {
  const stripped = byNode(code, "strip");
  const expected = stripped ?? byNode(code, "transform");
  if (expected === null) return "Node refuses it";
  // When it transforms, Node also adds digits to some names that shadow others.
  const comparable = (each) => (stripped === null ? String(each).replace(/^(Word \w+?)\d+$/, "$1") : each);
  const [theirs, ours] = [shape(expected).map(comparable), shape(erased).map(comparable)];
  const at = theirs.findIndex((each, index) => each !== ours[index]);
  const near = (list) => list.slice(Math.max(at - 12, 0), at + 8).join(" ");
  return at === -1 ? null : `Node has: ${near(theirs)}\nWe have: ${near(ours)}`;
}

function isFollowed(awaited) {
  const { NewExpression, FunctionExpression, ClassExpression, RegularExpressionLiteral, ThisKeyword } = ts.SyntaxKind;
  const isUpdate = [ts.SyntaxKind.PlusPlusToken, ts.SyntaxKind.MinusMinusToken].includes(awaited.operator);
  const others = [NewExpression, FunctionExpression, ClassExpression, RegularExpressionLiteral, ThisKeyword];
  return !isUpdate && !others.includes(awaited.kind);
}

// The spans that Callsheet edits in JavaScript, as offsets in UTF-16.
function landmarks(code) {
  const file = parse(`${OPENING}${code}\n}`, "file.js");
  if (file.parseDiagnostics.length) return null;
  const found = [];
  const note = (kind, first, last = first) =>
    found.push([kind, first.getStart() - OPENING.length, last.end - OPENING.length]);
  function visit(node) {
    if (ts.isAwaitExpression(node) && isFollowed(node.expression)) note("await", node.expression);
    if (ts.isThrowStatement(node)) note("throw", node.expression);
    const keyword = node.body && node.modifiers?.find((each) => each.kind === ts.SyntaxKind.AsyncKeyword);
    if (keyword && !node.asteriskToken) note("async", keyword, node);
    ts.forEachChild(node, visit);
  }
  const statements = file.statements[0].body.statements.filter((each) => !ts.isEmptyStatement(each));
  statements.forEach(visit);
  if (statements.length && ts.isExpressionStatement(statements.at(-1))) note("last", statements.at(-1).expression);
  return found;
}

process.on("unhandledRejection", () => {});
const { task, items } = await json(process.stdin);
const answers = [];
for (const item of items) answers.push(await { outcome, outcomes, withoutModules, difference, landmarks }[task](item));
process.stdout.write(JSON.stringify(answers));
