"""`solve` under `jit` and `vmap`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_covers

import rsbjax as rsb


@pytest.mark.slow
def test_a_batch_of_every_regime_with_a_bad_point():
    alpha = jnp.array([1.0, 3.0, -1.0, 3.0])
    T = jnp.array([0.0, 0.0, 0.0, 0.5])
    batch = jax.jit(jax.vmap(lambda alpha, T: rsb.solve(rsb.Perceptron(alpha, 0.0, T))))(alpha, T)

    assert [str(sol.phase) for sol in batch] == ["RS", "SG-I", "none", "RS"]
    np.testing.assert_array_equal(batch.phase == "RS", [True, False, False, True])
    np.testing.assert_array_equal(batch.converged, [True, True, False, True])
    assert_covers(batch[0], "entropy", -0.8558205967)
    assert_covers(batch[1], "free_energy", 0.1175885704, 1e-9)
    assert_covers(batch[3], "free_energy", 0.954021753)
    assert np.isnan(batch.free_energy[2]) and batch[2].result == "invalid input"
    assert "0.1175886" in str(batch[1])
    with pytest.raises(ValueError, match="index it"):
        batch.to_dict()
