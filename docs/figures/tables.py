"""Compute the tables of the manual's pages on models.

python docs/figures/tables.py [ground-states frozen predicates hopfield learning committees]
"""

import sys

import rsbjax as rsb

ANSATZE = {"RS": rsb.RS(), "1RSB": rsb.KRSB(1), "full RSB": rsb.FullRSB()}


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


def predicates():
    print("k | Max-kSAT | error | Max-kNAE | error")
    for k in range(2, 7):
        ones = [1] * (2**k - 2)
        pair = (rsb.solve(rsb.SpinGlass.from_predicate([0, *ones, last])) for last in (1, 0))
        cells = (f"{-float(sol.energy):.8f} | {float(sol.error.energy):.0e}" for sol in pair)
        print(k, *cells, sep=" | ", flush=True)


def hopfield():
    print("T | ansatz | alpha | error | M | error")
    for T in 0.0, 0.01, 0.02, 0.03, 0.1, 0.3, 0.6, 0.9:
        for name, ansatz in (ANSATZE | ({} if T else {"2RSB": rsb.KRSB(2)})).items():
            print(T, name, *rsb.retrieval_capacity(T, ansatz)[:4], sep=" | ", flush=True)


def learning():
    print("flips | alpha | training and generalisation errors in RS, 1RSB and full RSB")
    for flips in 0.05, 0.1, 0.2:
        for alpha in 5.0, 10.0, 20.0:
            model, cells = rsb.Perceptron(alpha, labels=rsb.Teacher(flips)), []
            for ansatz in ANSATZE.values():
                found = rsb.solve(model, ansatz, throw=False).to_dict()
                for name in "energy", "generalisation_error":
                    cells.append(f"{found[name]:.7f} ({found['error'][name]:.0e})")
            print(flips, alpha, *cells, found["phase"], sep=" | ", flush=True)


def committees():
    print("activation | ansatz | alpha | error | continuous parts | q_min")
    for activation in "relu", "erf", "tanh":
        for name, ansatz in ANSATZE.items():
            found = rsb.capacity(model=rsb.TreeCommittee(1.0, activation=activation), ansatz=ansatz)
            shape = (found.opf.pieces.tolist(), found.opf.q_min) if name == "full RSB" else ()
            print(activation, name, found.alpha, found.error, *shape, sep=" | ", flush=True)


if __name__ == "__main__":
    tables = ground_states, frozen, predicates, hopfield, learning, committees
    named = {table.__name__.replace("_", "-"): table for table in tables}
    for name in sys.argv[1:] or named:
        named[name]()
