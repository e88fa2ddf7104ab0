"""Wendemuth's algorithm for few errors beyond capacity: Györgyi's Eqs. 7.119 to 7.123."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.checks import whole
from rsbjax.simulate.labelling import Labels, Task
from rsbjax.simulate.results import Errors
from rsbjax.simulate.sampling import MOST_ENTRIES, MOST_INPUTS, number, pattern_count, streams
from rsbjax.simulate.statistics import gathered

MAX_STEPS = 10_000_000
_MOST_PATTERNS = 10_000
# Python regains control, and sees Ctrl-C, this often.
_CHUNK = 50_000


class _State(NamedTuple):
    """J = weights @ S is never formed, so a step takes one row of S S^T."""

    weights: Array
    offset: Array
    """The bias times |J|."""
    fields: Array
    """S J + label * offset."""
    square: Array
    """|J|^2."""
    step: Array
    best: Array
    """The weights with the fewest errors so far."""
    best_offset: Array
    fewest: Array
    deadline: Array


@jax.jit
def _advance(
    state: _State, gram: Array, signs: Array, kappa: float, gain: float, patience: float, until: int
) -> _State:
    inputs = gram[0, 0]

    def update(old: _State) -> _State:
        norm = jnp.sqrt(old.square)
        unstable = old.fields < kappa * norm
        errors = unstable.sum()
        record = errors < old.fewest
        extended = jnp.where(errors > 0, (1 + patience) * (old.step + 10 / gain), 0.0)
        chosen = jnp.argmax(jnp.where(unstable, old.fields, -jnp.inf))
        delta = old.fields[chosen] / norm
        field = old.fields[chosen] - signs[chosen] * old.offset
        # The bias moves the other patterns' fields as much as the step of J does.
        shift = gain * jnp.sqrt(inputs) * signs[chosen]
        scale = 1 + gain * jnp.where(delta < 0, (inputs / norm - delta) / (norm - delta), 0.0)
        return _State(
            scale * old.weights + gain * (jnp.arange(len(gram)) == chosen),
            scale * old.offset + shift,
            scale * old.fields + gain * gram[chosen] + shift * signs,
            scale**2 * old.square + 2 * scale * gain * field + gain**2 * inputs,
            old.step + 1,
            jnp.where(record, old.weights, old.best),
            jnp.where(record, old.offset, old.best_offset),
            jnp.minimum(errors, old.fewest),
            jnp.where(record, extended, old.deadline),
        )

    return jax.lax.while_loop(lambda s: s.step < jnp.minimum(s.deadline, until), update, state)


def train(
    patterns: np.ndarray,
    kappa: float,
    gain: float,
    patience: float,
    max_steps: int,
    signs: np.ndarray | None = None,
) -> tuple[np.ndarray, int, bool]:
    """For rows label * S with |S|^2 = N: the best J, the steps, and if they ran out.

    Given the labels as `signs`, it learns a bias too, which is appended to J.
    """
    (count, inputs), gram = patterns.shape, patterns @ patterns.T
    weights = np.full(count, np.sqrt(inputs / gram.sum()))
    start = weights, 0.0, gram @ weights, float(inputs), 0, weights, 0.0, count + 1, np.inf
    state = _State(*(jnp.asarray(np.asarray(part)) for part in start))
    fixed = jnp.asarray(gram), jnp.asarray(np.zeros(count) if signs is None else 1.0 * signs)
    while (step := int(state.step)) < min(float(state.deadline), max_steps):
        state = _advance(state, *fixed, kappa, gain, patience, min(step + _CHUNK, max_steps))
    couplings = np.asarray(state.best) @ patterns
    norm = np.linalg.norm(couplings)
    bias = [] if signs is None else float(state.best_offset) / norm
    return np.append(couplings * np.sqrt(inputs) / norm, bias), step, step < float(state.deadline)


def wendemuth(
    alpha: float,
    kappa: float,
    inputs: int,
    *,
    labels: Labels = None,
    bias: bool = False,
    samples: int = 20,
    seed: int = 0,
    gain: float | None = None,
    patience: float = 3.0,
    max_steps: int = MAX_STEPS,
    progress: bool = False,
) -> Errors:
    """Train perceptrons for few errors by Wendemuth's algorithm: Györgyi's Eqs. 7.119 to 7.123.

    From the Hebb rule, it learns again and again the pattern that is nearest below `kappa`. A
    sample keeps the couplings with the fewest errors.

    Args:
        alpha: The load, which is rounded to a whole number of patterns.
        kappa: The margin.
        inputs: N.
        labels: A `Teacher` or `RandomLabels`; by default they are random and balanced.
        bias: Whether the student learns a bias too.
        samples: The number of independent sets of patterns.
        seed: That of the random numbers. A sample does not depend on how many follow it.
        gain: The size lambda of a step; by default 1 / N.
        patience: A sample halts when it has not bettered its couplings for this many times the
            steps that it took to find them.
        max_steps: The most steps for one sample.
        progress: Whether to show a progress bar.
    """
    inputs = whole("inputs", inputs, 2, MOST_INPUTS)
    count = pattern_count(alpha, inputs, _MOST_PATTERNS)
    kappa, patience = number("kappa", kappa), number("patience", patience, 0)
    gain = 1 / inputs if gain is None else number("gain", gain)
    if not 0 < gain <= 1:
        raise ValueError(f"gain must be above 0 and at most 1, not {gain}.")
    max_steps = whole("max_steps", max_steps, 1, 10**12)
    whole("samples", samples, 1, MOST_ENTRIES // (count + inputs))

    task, runs, scalars = Task(labels, bias), [], []
    for stream in streams(samples, seed, progress):
        patterns = stream.uniform(-1, 1, (count, inputs))
        patterns *= np.sqrt(inputs) / np.linalg.norm(patterns, axis=1, keepdims=True)
        signs, teacher = task.draw(stream, patterns)
        if task.taught:  # Otherwise label * S is distributed as S, and the rows stand for it.
            patterns *= signs[:, None]
        best, *ending = train(patterns, kappa, gain, patience, max_steps, signs if bias else None)
        best, offset = best[:inputs], float(best[-1]) if bias else 0.0
        runs.append((patterns @ best / np.sqrt(inputs) + offset * signs, best, *ending))
        scalars.append(task.measure(teacher, best, offset))
    stabilities, couplings, steps, cut_short = map(np.array, zip(*runs, strict=True))
    errors, alpha = (stabilities < kappa).mean(1), count / inputs
    details = stabilities, couplings, steps, cut_short
    return Errors(errors, alpha, kappa, *details, seed, task, scalars=gathered(scalars))
