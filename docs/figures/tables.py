"""Compute the tables of docs/spin-glasses.md and docs/synapses.md.

python docs/figures/tables.py [ground-states | frozen]
"""

import sys

import rsbjax as rsb


def ground_states():
    print("p | energy for N q^p / 2 | error | constant for N q^p | phase")
    for p in range(2, 11):
        sol = rsb.solve(rsb.SpinGlass({p: 0.5}), tol=1e-9)
        f, error = float(sol.free_energy), float(sol.error.free_energy)
        print(f"{p} | {f:.10f} | {error:.0e} | {-(2**0.5) * f:.9f} | {sol.phase}", flush=True)


def frozen():
    print("b | kappa | alpha / alpha_c | phase | f | f less that of the frozen state")
    ising = rsb.Ising()
    for kappa in -1.0, 0.0, 1.0, 2.0:
        alpha = float(rsb.capacity(kappa, synapses=ising).alpha)
        for b in 0, 1, 2:
            for ratio in 1.2, 3, 10:
                model = rsb.Perceptron(ratio * alpha, kappa, potential=rsb.Power(b), synapses=ising)
                sol = rsb.solve(model, tol=1e-6, throw=False)
                # The first rung is the frozen one-step state.
                past = sol.convergence
                first = past.objective[past.steps == 0]
                gain = f"{float(sol.free_energy - first[0]):.1e}" if first.size else "?"
                row = b, kappa, ratio, sol.phase, f"{float(sol.free_energy):.7f}", gain
                print(*row, sep=" | ", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["ground-states", "frozen"]:
        {"ground-states": ground_states, "frozen": frozen}[name]()
