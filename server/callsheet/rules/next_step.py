"""What happens next to a call that the record does not answer.

One loop, in `runs/sending.py`, gathers the facts, asks for the next step, takes it, and asks again. Every step but the
last makes one more fact true. Since the facts are gathered anew each time, a policy that was saved while the call
waited binds it too. A new condition for sending is one more row of a table here.
"""

from enum import Enum, auto

from msgspec import Struct

from callsheet.rules.table import Rule, always, first_that_holds


class Step(Enum):
    REFUSE_BY_POLICY = auto()
    REFUSE_WRITE = auto()
    BEGIN_A_RECORD = auto()
    REFUSE_ARGUMENTS = auto()
    REFUSE_BY_PERSON = auto()
    REFUSE_RESEND = auto()
    REFUSE_TWIN = auto()
    SKIP = auto()
    END_PLAN = auto()
    END_PLAN_AT_A_URL = auto()
    CHANGE_PLAN = auto()
    CHARGE = auto()
    HOLD = auto()
    LIST = auto()
    CHECK_READS = auto()
    CHECK_THING = auto()
    CHECK_REPEATS = auto()
    ASK = auto()
    WAIT_FOR_TURN = auto()
    SEND = auto()


class Facts(Struct):
    # These say what the call is, and what its run may do.
    is_write: bool = False
    verdict: str = "allow"  # policy's
    is_outbound: bool = False  # It is a read of a URL that the program built once it had another's data.
    may_repeat: bool = False  # Policy says that sending this write again does no harm.
    is_resend: bool = False  # It is an unknown write that goes again with its idempotency key.
    run_may_write: bool = True
    run_has_record: bool = True
    is_planning: bool = False
    needs_a_real_result: bool = False
    has_bad_arguments: bool = False
    is_outside_plan: bool = False
    is_denied: bool = False  # by a person
    is_skipped: bool = False  # A person struck it, or a call whose result it uses, and the program would not go on.
    has_unknown_twin: bool = False  # An identical write is unknown, and the program has not checked on it.
    goes_early: bool = False
    is_approved: bool = False
    # These say how far it has come.
    is_charged: bool = False
    has_caught_up: bool = True
    has_checked_reads: bool = False
    has_checked_thing: bool = False
    has_checked_repeats: bool = False
    has_turn: bool = False

    @property
    def needs_approval(self) -> bool:
        return self.verdict == "ask" and not self.is_approved

    @property
    def is_listed(self) -> bool:
        return self.is_planning and not self.is_resend and (self.is_write or self.needs_approval)

    @property
    def must_catch_up(self) -> bool:
        return not self.has_caught_up and not self.goes_early


Table = tuple[Rule[Facts, Step], ...]

_POLICY: Table = (
    Rule(lambda call: call.verdict == "deny", Step.REFUSE_BY_POLICY, "policy denies it"),
    Rule(lambda call: call.is_write and not call.run_may_write, Step.REFUSE_WRITE, "the run may only read"),
    Rule(lambda call: call.is_outbound and not call.run_may_write, Step.REFUSE_WRITE, "a URL can carry data out"),
    Rule(lambda call: call.is_outbound and call.is_planning, Step.END_PLAN_AT_A_URL, "a plan must carry nothing out"),
    Rule(
        lambda call: call.verdict == "ask" and not call.run_has_record,
        Step.BEGIN_A_RECORD,
        "an approval would have no record to go on",
    ),
)
_ARGUMENTS = Rule[Facts, Step](lambda call: call.has_bad_arguments, Step.REFUSE_ARGUMENTS, "they do not fit the tool")
_DENIAL = Rule[Facts, Step](lambda call: call.is_denied, Step.REFUSE_BY_PERSON, "a person said no")
_SKIPPING = Rule[Facts, Step](lambda call: call.is_skipped, Step.SKIP, "the other calls were approved without it")
_TWIN = Rule[Facts, Step](
    lambda call: call.has_unknown_twin and not call.must_catch_up, Step.REFUSE_TWIN, "it may have happened already"
)
_ASKING = Rule[Facts, Step](lambda call: call.needs_approval, Step.ASK, "policy wants a person's word")
_TURN = Rule[Facts, Step](lambda call: not call.has_turn, Step.WAIT_FOR_TURN, "a server takes only so much at once")
_SENDING = Rule[Facts, Step](always, Step.SEND, "nothing stands in its way")

READ: Table = (
    *_POLICY,
    _SKIPPING,
    Rule(lambda call: call.needs_a_real_result, Step.END_PLAN, "it depends on a write that was only planned"),
    _ARGUMENTS,
    _DENIAL,
    _ASKING,
    _TURN,
    _SENDING,
)

WRITE: Table = (
    *_POLICY,
    _SKIPPING,
    _ARGUMENTS,
    _TWIN,
    Rule(lambda call: call.is_outside_plan and not call.must_catch_up, Step.CHANGE_PLAN, "nobody has been shown it"),
    Rule(lambda call: not call.is_charged and not call.is_outside_plan, Step.CHARGE, "writes have a budget"),
    Rule(
        lambda call: call.must_catch_up and (call.is_outside_plan or not call.may_repeat),
        Step.HOLD,
        "it could be a recorded write with other arguments",
    ),
    Rule(lambda call: not (call.must_catch_up or call.has_checked_reads), Step.CHECK_READS, "it may rest on old data"),
    _DENIAL,
    Rule(
        lambda call: call.has_turn and not (call.needs_approval or call.has_checked_thing),
        Step.CHECK_THING,
        "somebody may have edited it, which is looked for after every wait",
    ),
    Rule(
        lambda call: not (call.has_checked_repeats or call.may_repeat) and (call.needs_approval or call.has_turn),
        Step.CHECK_REPEATS,
        "another chain may have made it, which is looked for before a person is asked and after every wait",
    ),
    _ASKING,
    _TURN,
    _SENDING,
)

LISTED: Table = (
    *_POLICY,
    _ARGUMENTS,
    _DENIAL,
    Rule(lambda call: call.is_write and not call.is_charged, Step.CHARGE, "a plan has a budget too"),
    Rule(lambda call: call.is_write and call.must_catch_up, Step.HOLD, "a plan begins after the recorded writes"),
    _TWIN,
    Rule(always, Step.LIST, "a plan sends no write, and asks nobody"),
)

RESEND: Table = (
    *_POLICY,
    _ARGUMENTS,
    Rule(lambda call: call.needs_approval, Step.REFUSE_RESEND, "nobody approved the write that is in doubt"),
    _TURN,
    _SENDING,
)


def next_step(call: Facts) -> Rule[Facts, Step]:
    table = RESEND if call.is_resend else LISTED if call.is_listed else WRITE if call.is_write else READ
    return first_that_holds(table, call)
