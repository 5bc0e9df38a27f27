"""Two published models of the body, compiled so that thousands of patients run at once.

Run as a script, it checks the first against simglucose's own solver.
"""

import importlib.util
import sys
from collections import namedtuple
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import polars as pl
from numba import njit

_NAMES = "BW kmax kmin b d kabs f kp1 kp2 kp3 Fsnc ke1 ke2 k1 k2 Vm0 Vmx Km0 m1 m2 m4 m30 ka1 ka2 Vi p2u Ib ki kd ksc"
Patient = namedtuple("Patient", _NAMES)


def diabetics():
    """simglucose's table of its 30 patients. Importing the package itself needs a long outdated Gym."""
    return pl.read_csv(
        Path(importlib.util.find_spec("simglucose").origin).parent / "params" / "vpatient_params.csv",
        infer_schema_length=None,
    )


@njit(cache=True)
def glucose_rates(state, grams, units, meal, own):
    """The UVA/Padova model (Dalla Man and others, 2007), by the minute. `meal` is the last one's size in mg."""
    solid, liquid, gut, plasma, tissue, insulin, uptake, delayed, signal, liver, depot, monomer, skin = state
    emptying = own.kmax
    if meal > 0:
        full = (solid + liquid) / meal
        turns = np.tanh(2.5 * (full - own.b) / (1 - own.b)) - np.tanh(2.5 * (full - own.d) / own.d)
        emptying = own.kmin + (own.kmax - own.kmin) * (turns / 2 + 1)
    produced = max(own.kp1 - own.kp2 * plasma - own.kp3 * signal, 0) + own.f * own.kabs * gut / own.BW
    exchanged, level = own.k1 * plasma - own.k2 * tissue, insulin / own.Vi
    return np.array(
        [
            1000 * grams - own.kmax * solid,
            own.kmax * solid - emptying * liquid,
            emptying * liquid - own.kabs * gut,
            (produced - own.Fsnc - own.ke1 * max(plasma - own.ke2, 0) - exchanged) * (plasma >= 0),
            (exchanged - (own.Vm0 + own.Vmx * uptake) * tissue / (own.Km0 + tissue)) * (tissue >= 0),
            own.m1 * liver + own.ka1 * depot + own.ka2 * monomer - (own.m2 + own.m4) * insulin,
            own.p2u * (level - own.Ib - uptake),
            own.ki * (level - delayed),
            own.ki * (delayed - signal),
            own.m2 * insulin - (own.m1 + own.m30) * liver,
            6000 * units / own.BW - (own.ka1 + own.kd) * depot,
            own.kd * depot - own.ka2 * monomer,
            own.ksc * (plasma - skin),
        ]
    )


@njit(cache=True)
def glucose_hour(state, grams, basal, bolus, meal, own):
    """In place. A meal is eaten at 5 g a minute, and the bolus given in the first. Returns the last meal's size."""
    if grams > 0:
        meal = state[0] + state[1]
    for minute in range(60):
        eaten = min(max(grams - 5 * minute, 0), 5)
        meal += 1000 * eaten
        units = basal + bolus * (minute == 0)
        halfway = state + glucose_rates(state, eaten, units, meal, own) / 2
        state += glucose_rates(halfway, eaten, units, meal, own)
    return meal


@njit(cache=True)
def hiv_days(states, first, second, vigour, days):
    """In place, for `[patients, 6]`: Adams and others (2004), with each drug's efficacy. The steps are implicit in
    each quantity's own loss, since the equations are stiff."""
    tick = 0.005
    for patient in range(len(states)):
        cells, macrophages, infected, carriers, virus, effectors = states[patient]
        attack = 8e-7 * (1 - first[patient]) * vigour[patient], 1e-4 * (1 - 0.34 * first[patient])
        for _ in range(int(days / tick)):
            sick, death = infected + carriers, 0.7 + 1e-5 * effectors
            cells = (cells + tick * 1e4) / (1 + tick * (0.01 + attack[0] * virus))
            macrophages = (macrophages + tick * 31.98) / (1 + tick * (0.01 + attack[1] * virus))
            infected = (infected + tick * attack[0] * virus * cells) / (1 + tick * death)
            carriers = (carriers + tick * attack[1] * virus * macrophages) / (1 + tick * death)
            virus += tick * (1 - second[patient]) * 70 * sick
            virus /= 1 + tick * (13 + attack[0] * cells + attack[1] * macrophages)
            effectors += tick * (1 + effectors * (0.3 * sick / (sick + 100) - 0.25 * sick / (sick + 500) - 0.1))
        states[patient] = cells, macrophages, infected, carriers, virus, effectors


def gap_from_simglucose(task, rng):
    """The largest gap in sensed glucose, in mg/dL, over a day of meals and boluses."""
    # Its patient needs neither of the outdated packages that it imports.
    sys.modules |= dict.fromkeys(("gym", "gym.envs", "gym.envs.registration", "pkg_resources"), Mock())
    from simglucose.patient.t1dpatient import Action, T1DPatient

    table = diabetics()
    theirs, own = (
        T1DPatient(table.to_pandas().iloc[task]),
        Patient(*table.select(Patient._fields).cast(float).row(task)),
    )
    state, meal, basal = np.array(table[:, 2:15].row(task), float), 0.0, table["u2ss"][task] * own.BW / 6000
    gaps = []
    for hour in range(24):
        grams, bolus = rng.uniform(30, 80) * (hour in (7, 12, 18)), 60 * basal * rng.choice([0, 0, 1, 2])
        meal = glucose_hour(state, grams, basal, bolus, meal, own)
        for minute in range(60):
            theirs.step(Action(grams * (minute == 0), basal + bolus * (minute == 0)))
        gaps.append(abs(theirs.observation.Gsub - state[12] / table["Vg"][task]))
    return max(gaps)


if __name__ == "__main__":
    gaps = [gap_from_simglucose(task, np.random.default_rng(task)) for task in range(0, 30, 5)]
    print(f"Within {max(gaps):.2f} mg/dL of simglucose, over a day of each of {len(gaps)} patients")
