"""Parallel tempering of Ising spins with H = -s.J.s / 2 - h sum s, for a batch of couplings."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Python regains control, and sees Ctrl-C, after about this many multiplications.
_CHUNK = 1_000_000_000


class State(NamedTuple):
    """Two independent replicas at each temperature, and sums over all the sweeps so far."""

    spins: Array
    """By replica, temperature and site."""
    energy: Array
    """H / N, averaged over the replicas."""
    counts: Array
    """By temperature, and by the number of sites at which the replicas agree."""
    swaps: Array
    """The share of the replicas that moved to the next higher temperature."""


def _heat_bath(key: Array, spins: Array, J: Array, h: Array, T: Array) -> Array:
    """One sweep. A spin is +1 with probability (1 + tanh(field / T)) / 2."""
    thresholds = T / 2 * jax.random.logistic(key, (len(J), *spins.shape[:2])) - h

    def update(site: Array, spins: Array) -> Array:
        return spins.at[..., site].set(jnp.where(spins @ J[site] > thresholds[site], 1.0, -1.0))

    return jax.lax.fori_loop(0, len(J), update, spins)


def _exchange(key: Array, energies: Array, T: Array, parity: Array) -> tuple[Array, Array]:
    """Metropolis's rule for every other pair: where each state comes from, and which moved up."""
    index = jnp.arange(T.size)
    gain = jnp.diff(1 / T) * jnp.diff(energies)
    accepted = (gain > -jax.random.exponential(key, gain.shape)) & (index[:-1] % 2 == parity)
    up, down = (jnp.pad(accepted, [(0, 0), ends]) for ends in [(0, 1), (1, 0)])
    return index + up - down, accepted


@jax.jit
@partial(jax.vmap, in_axes=(0, 0, 0, None, None, None, None))
def _advance(state: State, key: Array, J: Array, h: Array, T: Array, first: int, end: int) -> State:
    def sweep(step: Array, old: State) -> State:
        flips, moves = jax.random.split(jax.random.fold_in(key, step))
        spins = _heat_bath(flips, old.spins, J, h, T)
        energies = -(spins * (spins @ J / 2 + h)).sum(-1)
        agreeing = (spins[0] == spins[1]).sum(-1)
        source, accepted = _exchange(moves, energies, T, step % 2)
        return State(
            jnp.take_along_axis(spins, source[..., None], 1),
            old.energy + energies.mean(0) / len(J),
            old.counts.at[jnp.arange(T.size), agreeing].add(1),
            old.swaps + accepted.sum(0) / 2,
        )

    return jax.lax.fori_loop(first, end, sweep, state)


def evolve(
    streams: Sequence[np.random.Generator], J: Array, h: float, T: np.ndarray, stops: Sequence[int]
) -> Iterator[State]:
    """From random spins, the state of every sample after each of these numbers of sweeps."""
    samples, size = J.shape[:2]
    spins = np.array([stream.choice([-1.0, 1.0], (2, T.size, size)) for stream in streams])
    seeds = np.array([stream.integers(2**63) for stream in streams])
    keys = jax.vmap(jax.random.key)(seeds)
    sums = (np.zeros((samples, *shape)) for shape in [(T.size,), (T.size, size + 1), (T.size - 1,)])
    state, step = State(*map(jnp.asarray, (spins, *sums))), 0
    chunk = max(1, _CHUNK // (spins.size * size))
    for stop in stops:
        while step < stop:
            first, step = step, min(step + chunk, stop)
            state = jax.block_until_ready(_advance(state, keys, J, h, T, first, step))
        yield state
