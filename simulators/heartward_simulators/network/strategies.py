"""Who leads a cluster in each round, and who joins it."""

from collections.abc import Callable

import numpy as np

from heartward_edge.selection import GatewayOffer, choose_gateway
from heartward_simulators.network.field import ELECTRONICS_J_PER_BIT, Field, Floats, Indices

# How many of the nearest heads a node knows.
_KNOWN_HEADS = 4
# A head is full at this many times its fair share of the nodes.
_FULL_AT_SHARES = 4
NO_HEAD = -1

# Given each node's energy, which is zero once it is dead.
ChooseHeads = Callable[[Floats], Indices]
# Given the heads and each node's energy, gives each node's head. A head is its own.
Join = Callable[[Indices, Floats], Indices]


def no_heads(field: Field) -> ChooseHeads:
    """Every node sends straight to the base station."""
    return lambda energy_j: np.empty(0, np.intp)


def fixed_heads(field: Field) -> ChooseHeads:
    """The same nodes lead until they die."""
    return lambda energy_j: field.fixed_heads[energy_j[field.fixed_heads] > 0]


def leach_heads(field: Field) -> ChooseHeads:
    """Nodes volunteer at random, with odds that rise so that each leads once in an epoch."""
    rng = np.random.default_rng([field.plan.seed, 1])
    epoch = round(field.plan.nodes / field.plan.heads)
    waiting = np.ones(field.plan.nodes, bool)
    rounds_left = epoch

    def choose(energy_j: Floats) -> Indices:
        nonlocal rounds_left
        heads = np.flatnonzero(waiting & (energy_j > 0) & (rng.random(len(waiting)) < 1 / rounds_left))
        waiting[heads] = False
        rounds_left -= 1
        if not rounds_left:
            waiting[:], rounds_left = True, epoch
        return heads

    return choose


def elected_heads(field: Field) -> ChooseHeads:
    """Each fixed head's cluster elects a head each round, by the rule that a node chooses a gateway with."""
    clusters = field.between_j[:, field.fixed_heads].argmin(axis=1)
    members = [np.flatnonzero(clusters == cluster) for cluster in range(len(field.fixed_heads))]
    qualities = [
        _link_quality(field, field.between_j[np.ix_(nodes, nodes)].mean(axis=0)) for nodes in members
    ]

    def choose(energy_j: Floats) -> Indices:
        shares = energy_j / field.full_j.max()
        heads = []
        for nodes, quality in zip(members, qualities, strict=True):
            candidates = zip(nodes.tolist(), quality.tolist(), shares[nodes].tolist(), strict=True)
            heads.append(
                choose_gateway(
                    {node: GatewayOffer(link, 0, share) for node, link, share in candidates if share}
                )
            )
        return np.array([head for head in heads if head is not None], np.intp)

    return choose


def join_nearest(field: Field) -> Join:
    """Each node joins the head that is cheapest to reach."""
    return lambda heads, energy_j: heads[field.between_j[:, heads].argmin(axis=1)]


def join_by_rule(field: Field) -> Join:
    """Each node in turn chooses as a real one does: by link quality, load and energy, and loath to move."""
    joined = np.full(field.plan.nodes, NO_HEAD)
    qualities = _link_quality(field, field.between_j)

    def join(heads: Indices, energy_j: Floats) -> Indices:
        joined[energy_j == 0] = NO_HEAD
        joined[heads] = heads
        members = np.setdiff1d(np.flatnonzero(energy_j), heads)
        known = heads[np.argsort(field.between_j[np.ix_(members, heads)], axis=1)[:, :_KNOWN_HEADS]]
        links = qualities[members[:, None], known]
        full_at = _FULL_AT_SHARES * field.plan.nodes / field.plan.heads
        # The extra last place counts the nodes that have no head.
        loads = np.bincount(joined % (len(joined) + 1), minlength=len(joined) + 1).tolist()
        shares = (energy_j / field.full_j).tolist()
        for node, its_heads, its_links in zip(members.tolist(), known.tolist(), links.tolist(), strict=True):
            current = int(joined[node])
            offers = {
                head: GatewayOffer(link, loads[head] / full_at, shares[head])
                for head, link in zip(its_heads, its_links, strict=True)
            }
            chosen = choose_gateway(offers, current)
            assert chosen is not None
            joined[node] = chosen
            loads[current] -= 1
            loads[chosen] += 1
        return joined

    return join


def _link_quality(field: Field, packet_j: Floats) -> Floats:
    """The share of a packet's cost that distance does not cause."""
    return field.plan.packet_bits * ELECTRONICS_J_PER_BIT / packet_j


STRATEGIES = {
    "direct": (no_heads, join_nearest),
    "fixed": (fixed_heads, join_nearest),
    "leach": (leach_heads, join_nearest),
    "heartward_fixed": (fixed_heads, join_by_rule),
    "heartward_elected": (elected_heads, join_by_rule),
}
