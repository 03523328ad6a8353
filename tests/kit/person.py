"""The person who decides what an agent's gateway asks about."""

from functools import partial

from callsheet.records import approvals


def shown(agent, run):
    return agent.portal.call(approvals.undecided, agent.gateway.for_operator().store, run)


def approve(agent, run, **choices):
    return agent.portal.call(partial(approvals.decide, agent.gateway.for_operator().store, run, "approved", **choices))


def deny(agent, run):
    return agent.portal.call(approvals.decide, agent.gateway.for_operator().store, run, "denied")
