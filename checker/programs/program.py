"""A generated program: its steps, what each is meant to do, and the corrections that an agent can make to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from checker.programs.ledger import Effect

Call = tuple[str, str]  # a tool, and the label of the call

# An agent that sees an unknown write's error repeat, although it settled that write, checks inside the program instead.
_PUT_CHECKED = """async function putChecked(args) {
  for (let pass = 1; ; pass++) {
    try { return await TOOLS.put(args); } catch (error) {
      const isInDoubt = error.code === "outcome_unknown" || error.details?.data !== undefined;
      if (!isInDoubt || pass === PASSES) throw error;
      if ((await TOOLS.has({job, id: args.id})).count) return null;
    }
  }
}"""


@dataclass(frozen=True, slots=True)
class Revision:
    """How the program's text differs from its first form. No revision changes the intent."""

    fixed_bugs: frozenset[str] = frozenset()
    pauses: bool = False
    passes: int = 1  # how often the steps that write after a failure go over what they have left undone

    @property
    def pause(self) -> str:
        return " await sleep(3);" if self.pauses else ""

    def bug(self, name: str | None) -> str:
        return "" if name is None or name in self.fixed_bugs else f" {name}();"


@dataclass(frozen=True, slots=True)
class Step:
    kind: str
    text: Callable[[Revision], str]  # TOOLS stands for the connector
    writes: Sequence[str] = ()  # the labels of the writes that it means to make, each as often as it is listed
    other_calls: Sequence[Call] = ()
    write_tool: dict[str, str] = field(default_factory=dict)  # for the labels whose tool is not `put`
    # Says what else is wrong with the step's effects, once each of `writes` has happened as often as it should.
    flaw: Callable[[Sequence[Effect]], str | None] = lambda _: None
    cleanups: Sequence[str] = ()  # the labels of writes whose number depends on the faults
    # It takes the place of `flaw` once the agent has settled one of `writes` as failed, which sends that write late.
    flaw_once_settled: Callable[[Sequence[Effect]], str | None] | None = None
    uses_result: dict[str, str] = field(default_factory=dict)  # by a label, the write whose result it is made from
    shares_value: dict[str, str] = field(default_factory=dict)  # by a label, the only earlier write with its value
    needs_result: bool = False  # No stand-in can take the place of the result that it uses.
    leaves_rows: bool = False  # The program succeeds although some of these writes have failed.
    tries_again: bool = False  # It makes a write again by hand, so an effect may be that of a later try.
    has_items: bool = False
    table: str | None = None  # It means to write the rows of one answer about this table, out of its `cleanups`.

    def calls(self) -> Iterator[Call]:
        yield from ((self.write_tool.get(label, "put"), label) for label in (*self.writes, *self.cleanups))
        yield from self.other_calls


@dataclass(frozen=True, slots=True)
class Program:
    connector: str
    steps: Sequence[Step]

    @property
    def has_items(self) -> bool:
        return any(step.has_items for step in self.steps)

    @property
    def write_count(self) -> int:
        return sum(len(step.writes) for step in self.steps)

    def text(self, revision: Revision) -> str:
        body = "\n".join(step.text(revision) + revision.pause for step in self.steps)
        head = ["const {job} = inputs;"]
        if "putChecked" in body:
            head.append(_PUT_CHECKED)
        text = "\n".join([*head, body, 'return "done";'])
        return text.replace("TOOLS", f"tools.{self.connector}").replace("PASSES", str(revision.passes))
